"""Text analysis and the index, on keywords and with the real sentence model."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dure.events.cards import Card, Skill
from dure.events.errors import Invalid
from dure.events.hub import SearchAgents
from dure.search.download import find_model
from dure.search.evaluation import Labelled, evaluate, ndcg
from dure.search.index import Index
from dure.search.local import open_index
from dure.search.text import clauses, stem, terms
from dure.settings import Settings
from tests.support.hub import names

FORECAST = "Gives the weather forecast for a city."
CARDS = [
    Card("sky", FORECAST),
    Card("sky-backup", FORECAST),
    Card("sendEmail", "Sends a message to a person's mailbox."),
    Card("en-fr", "Translates English to French."),
    Card("fr-en", "Translates French to English."),
    Card("en-de", "Translates English to German."),
    Card("hotel", "호텔 객실을 예약합니다."),
    Card("ledger", "Keeps the books.", examples=("How much did we spend on lunch in May?",)),
    Card(
        "concierge",
        "A personal assistant.",
        skills=(
            Skill(name="Tables", description="Reserves a table at a restaurant."),
            Skill(name="Rides", description="Orders a taxi."),
            Skill(name="Flowers", description="Has a bouquet delivered."),
        ),
    ),
]
ADDENDS = ("meaning", "keywords", "clause", "crowding", "turn")


def keyword_index(cards=CARDS):
    index = Index()
    for card in cards:
        index.put(card)
    return index


async def find(index, text, **options):
    return await index.search(SearchAgents(text, **options))


@pytest.mark.parametrize(
    ("word", "root"),
    [
        ("정리하고", "정리"),
        ("날씨를", "날씨"),
        ("서울에서", "서울"),
        ("회의", "회의"),
        ("booked", "book"),
    ],
)
def test_stems(word, root):
    assert stem(word) == root


def test_identifiers_and_wide_letters_read_as_words():
    assert terms("getStockPrices") == terms("get_stock_price") == terms("Ｇｅｔ the STOCK price")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Buy salt and pepper", ["Buy salt and pepper"]),
        ("Find a flight and then book a hotel", ["Find a flight", "book a hotel"]),
        ("Pay 3.50 euros. Next, mail the receipt.", ["Pay 3.50 euros.", "mail the receipt."]),
        ("회의록을 정리하고 메일로 보내줘", ["회의록을 정리하고", "메일로 보내줘"]),
        ("?", ["?"]),
    ],
)
def test_clauses(text, expected):
    assert clauses(text) == expected


@given(st.text())
def test_any_text_has_a_clause(text):
    assert clauses(text)


async def test_keywords_alone_find_english_and_korean_and_say_so():
    index = keyword_index()
    assert names(await find(index, "email my boss")) == ["sendEmail"]
    assert names(await find(index, "부산 호텔예약 부탁해")) == ["hotel"]
    nothing = await find(index, "juggle")
    assert (nothing.hits, "keywords alone" in nothing.note) == ((), True)
    assert names(await find(index, "juggle", among=("hotel", "nobody"))) == ["hotel"]


async def test_changing_cards_one_at_a_time_equals_building_afresh():
    index = keyword_index([Card(f"old{number}", "weather mail") for number in range(40)])
    for number in range(40):
        index.remove(f"old{number}")
    index.put(Card("sky", "Something else."))
    await find(index, "weather")
    for card in CARDS:
        index.put(card)
    text = "Get the weather forecast and translate it to French"
    assert await find(index, text) == await find(keyword_index(), text)


async def test_coverage_does_not_collapse_in_a_catalogue_of_twins():
    (hit,) = (await find(keyword_index(CARDS[:2]), "weather forecast for Oslo")).hits
    assert hit.parts["coverage"] > 0.5


async def test_a_twin_that_is_online_goes_first():
    index = keyword_index()
    index.offline.add("sky")
    (hit,) = (await find(index, "weather")).hits
    assert (hit.card.name, hit.twins) == ("sky-backup", ("sky",))


@pytest.mark.parametrize(
    "call", [SearchAgents(" "), SearchAgents("x", 0), SearchAgents("x", 10**9)]
)
async def test_bad_searches_are_refused(call):
    with pytest.raises(Invalid):
        await keyword_index().search(call)


async def test_the_sentence_model(tmp_path):
    async with open_index(Settings(data=str(tmp_path)), CARDS) as index:
        found = await find(index, "Will I need an umbrella tomorrow?")
        assert found.note is None
        assert (found.hits[0].parts["bm25"], len(found.hits[0].twins)) == (0, 1)
        assert found.hits[0].card.description == FORECAST
        assert names(await find(index, "get me a cab"))[0] == "concierge"
        assert names(await find(index, "word " * 50_000 + ". Get me a cab."))[0] == "concierge"

        both = await find(index, "Check the weather forecast for Oslo and email it to Kim", limit=2)
        assert {hit.card.description for hit in both.hits} == {FORECAST, CARDS[2].description}
        for hit in both.hits:
            total = sum(hit.parts.get(part, 0) for part in ADDENDS)
            assert total == pytest.approx(hit.score, abs=1e-3)

        example = (await find(index, CARDS[7].examples[0])).hits[0]
        assert (example.card.name, example.parts["example"]) == ("ledger", pytest.approx(1, 0.01))

        translators = await find(index, "Translate this English letter to French", limit=3)
        assert sorted(names(translators)) == ["en-de", "en-fr", "fr-en"]
        assert names(await find(index, "", twins_of="sky")) == ["sky-backup"]
        assert names(await find(index, "", twins_of="en-fr")) == []

        korean = await find(index, "호텔을 예약해줘")
        assert (names(korean), "does not know this script" in korean.note) == (["hotel"], True)


async def test_a_model_is_read_from_a_folder_and_a_broken_one_leaves_keywords(tmp_path):
    settings = Settings(data=str(tmp_path), embedding_model=str(tmp_path))
    async with open_index(settings, CARDS) as index:
        found = await find(index, "email")
        assert (names(found), "could not be loaded" in found.note) == (["sendEmail"], True)
    files = await find_model(Settings().embedding_model)
    (tmp_path / "model.onnx").symlink_to(files.weights)
    shutil.copy(files.tokenizer, tmp_path)
    rows = [Labelled("get me a cab", ["concierge"])]
    for method in ("dure", "reference"):
        scores = await evaluate(settings, CARDS, rows, method, rerank=True)
        assert (scores.recall_at_5, scores.note) == (1, None)


def test_ndcg():
    assert ndcg(["a", "b"], {"a", "b"}) == 1
    assert ndcg(["x", "y", "a"], {"a"}) == 0.5
    assert ndcg([], {"a"}) == 0
