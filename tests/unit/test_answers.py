from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dure.events.base import encode
from dure.events.errors import Invalid
from dure.events.values import APPROVED, Choice, Field, Question
from dure.runs.answers import read_answer

MONDAY = datetime(2027, 3, 1, 12).astimezone().timestamp()
ACCOUNTS = (Choice("checking", ("입출금",)), Choice("savings", ("저축", "예금")))
ACCOUNT = Field("account", label="계좌", choices=ACCOUNTS)
CURRENCY = Field(
    "currency", choices=(Choice("KRW", ("won", "원", "원화")), Choice("USD", ("dollar",)))
)
AMOUNT = Field("amount", "number", minimum=1)
WHEN = Field("when", "date")
MEMO = Field("memo")
IBAN = Field("number", pattern=r"[A-Z]{2}\d{4}")
SOURCE, TARGET = Field("from_account", choices=ACCOUNTS), Field("to_account", choices=ACCOUNTS)
GUESTS, NIGHTS = Field("guests", "integer"), Field("nights", "integer")


def ask(*fields, kind="form"):
    return Question("q", "step", "?", fields, kind, asked_at=MONDAY)


@pytest.mark.parametrize(
    ("fields", "text", "values"),
    [
        ((ACCOUNT, CURRENCY), "savings, won", ["savings", "KRW"]),
        ((ACCOUNT, CURRENCY), " Won,SAVINGS ", ["savings", "KRW"]),
        ((ACCOUNT, CURRENCY), "my savings account, in dollars please", ["savings", "USD"]),
        ((ACCOUNT, CURRENCY), "저축 계좌, 원화로요", ["savings", "KRW"]),
        ((ACCOUNT, CURRENCY), "예금으로 해주길 원해요", ["savings", None]),
        ((ACCOUNT, CURRENCY), "2, 1", ["savings", "KRW"]),
        ((ACCOUNT, CURRENCY), "won", [None, "KRW"]),
        ((ACCOUNT, CURRENCY), "currency=usd 계좌: 1", ["checking", "USD"]),
        ((ACCOUNT,), "the second one", ["savings"]),
        ((ACCOUNT,), "1번이요", ["checking"]),
        ((ACCOUNT,), "not savings, checking", ["checking"]),
        ((ACCOUNT,), "저축 말고 입출금", ["checking"]),
        ((AMOUNT, CURRENCY), "100만원", [1_000_000, "KRW"]),
        ((AMOUNT, CURRENCY), "1,000 dollars", [1000, "USD"]),
        ((AMOUNT, ACCOUNT), "savings,1,000", [1000, "savings"]),
        ((AMOUNT, WHEN), "March 5, 2028, 300", [300, "2028-03-05"]),
        ((AMOUNT, WHEN), "3월 5일에 삼십만원", [300_000, "2027-03-05"]),
        ((AMOUNT, MEMO), "Rent for 2 months, 500", [500, "Rent for 2 months"]),
        ((AMOUNT, MEMO), "500", [500, None]),
        ((MEMO,), "Hello, {{world}}: 1", ["Hello, {{world}}: 1"]),
        ((IBAN, ACCOUNT), "it's DE1234 from savings", ["DE1234", "savings"]),
        ((SOURCE, TARGET), "savings, checking", ["savings", "checking"]),
        ((SOURCE, TARGET), "to savings from checking", ["checking", "savings"]),
        ((GUESTS, NIGHTS), "3 nights, 2 guests", [2, 3]),
        ((GUESTS, NIGHTS), "2, 3", [2, 3]),
    ],
)
def test_free_text_fills_the_right_fields(fields, text, values):
    wanted = {f.name: value for f, value in zip(fields, values, strict=True) if value is not None}
    assert read_answer(ask(*fields), None, text) == wanted


@pytest.mark.parametrize(
    ("text", "number"),
    {
        "1,000": 1000, "$1,234.50": 1234.5, "2.5k": 2500, "１２": 12, "about 3 million": 3_000_000,
        "two hundred and fifty": 250, "a thousand": 1000, "1억 2천만 원": 120_000_000,
        "만원": 10_000, "5천원이요": 5000, "두 개": 2, "25%": 25, "1만 5000원": 15_000, "10kg": 10,
    }.items(),
)  # fmt: skip
def test_numbers(text, number):
    assert read_answer(ask(AMOUNT), None, text) == {"amount": number}


@pytest.mark.parametrize(("text", "yes"), {"“yes”": True, "“no”": False, "네。": True}.items())
def test_typographic_marks_do_not_hide_a_yes_or_no(text, yes):
    assert read_answer(ask(APPROVED, kind="approval"), None, text) == {APPROVED.name: yes}


def test_a_thumb_of_any_colour_is_a_yes():
    assert read_answer(ask(APPROVED, kind="approval"), None, "👍🏽") == {APPROVED.name: True}


@pytest.mark.parametrize(
    ("text", "day"),
    {
        "2027-04-05": "2027-04-05", "2027. 4. 5.": "2027-04-05", "5th of April": "2027-04-05",
        "on Feb 2": "2028-02-02", "25/12": "2027-12-25", "tomorrow": "2027-03-02",
        "모레요": "2027-03-03", "Friday": "2027-03-05", "다음 주 금요일": "2027-03-12",
        "in 2 weeks": "2027-03-15",
    }.items(),
)  # fmt: skip
def test_dates(text, day):
    assert read_answer(ask(WHEN), None, text) == {"when": day}


@pytest.mark.parametrize(
    ("fields", "text", "advice"),
    [
        ((ACCOUNT,), "savings or checking", "one of checking, savings"),
        ((ACCOUNT,), "not savings", "one of checking, savings"),
        ((ACCOUNT,), "3", "one of checking, savings"),
        ((ACCOUNT, CURRENCY), "1", "For currency, type one of KRW, USD"),
        ((SOURCE, TARGET), "savings", "from_account: …"),
        ((GUESTS, NIGHTS), "2", "guests: …"),
        ((GUESTS,), "2.5", "a whole number"),
        ((AMOUNT,), "100 or 200", "a number"),
        ((AMOUNT,), "1,5", "a number"),
        ((AMOUNT,), "5m", "a number"),
        ((AMOUNT,), "1,000m", "a number"),
        ((AMOUNT,), "1e3", "a number"),
        ((AMOUNT,), "2.5bn", "a number"),
        ((AMOUNT,), "twenty two dozen", "a number"),
        ((AMOUNT,), "not 500", "a number"),
        ((AMOUNT,), "-5", "at least 1"),
        ((WHEN,), "3/4", "2027-03-15"),
        ((WHEN,), "February 30", "2027-03-15"),
        ((IBAN,), "never mind, what's the weather?", "matches"),
        ((MEMO,), "  ", "some text"),
        ((MEMO, Field("city")), "Paris", "memo: …"),
    ],
)
def test_what_is_unclear_is_refused_with_what_to_type(fields, text, advice):
    with pytest.raises(Invalid, match=advice):
        read_answer(ask(*fields), None, text)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("1.000", "type 1000 or 1."),
        ("2.500", "type 2500 or 2.5."),
        ("€120.250", "type 120250 or 120.25."),
        ("-1.000", "type -1000 or -1."),
        ("1.000 euros", "type 1000 or 1."),
        ("amount: 2.500", "type 2500 or 2.5."),
        ("send 2.500 from savings", "type 2500 or 2.5."),
        ("0,500", "type 500 or 0.5."),
    ],
)
def test_a_separator_that_reads_two_ways_is_refused_with_both(text, advice):
    with pytest.raises(Invalid) as refused:
        read_answer(ask(AMOUNT, ACCOUNT), None, text)
    assert str(refused.value).endswith(f"For amount, {advice}")


def test_a_separator_that_reads_two_ways_is_refused_by_name_and_in_korean():
    with pytest.raises(Invalid, match="1000 or 1"):
        read_answer(ask(GUESTS), {"guests": "1.000"}, None)
    with pytest.raises(Invalid, match=r"2500 또는 2\.5"):
        read_answer(Question("q", "step", "얼마요?", (AMOUNT,)), None, "2.500원")


@pytest.mark.parametrize(
    ("given", "value"),
    [("3.125", 3.125), ("0.500", 0.5), ("2.50", 2.5), ("1.0000", 1), ("1234.500", 1234.5),
     ("1,234.500", 1234.5), ("2,500", 2500), ("10,500", 10_500), (2.500, 2.5), (1.000, 1)],
)  # fmt: skip
def test_a_separator_that_reads_one_way_is_read(given, value):
    assert read_answer(ask(Field("rate", "number")), {"rate": given}, None) == {"rate": value}


def test_a_choice_or_a_text_may_look_like_a_number_that_reads_two_ways():
    rate = Field("rate", "number", choices=("1.250", "2.500"))
    assert read_answer(ask(rate), None, "2.500") == {"rate": 2.5}
    assert read_answer(ask(MEMO), None, "2.500") == {"memo": "2.500"}


@pytest.mark.parametrize("text", ["Yes ", "y", "OK, go ahead!", "네", "네, 진행해 주세요.", "ㅇㅇ"])
def test_a_clear_yes_approves(text):
    assert read_answer(ask(APPROVED, kind="approval"), None, text) == {"approved": True}


@pytest.mark.parametrize("text", ["No", "no thanks", "don't do it", "아니요", "진행하지 마세요"])
def test_a_clear_no_refuses(text):
    assert read_answer(ask(APPROVED, kind="approval"), None, text) == {"approved": False}


@pytest.mark.parametrize(
    "text",
    ["yes, but only half", "ok?", "not sure", "yes no", "maybe", "yesterday", "네?", "네 근데 반만",
     "sure, if it is cheap", "1", "", "yes, 500", "is it ok", "is that correct"],
)  # fmt: skip
def test_anything_else_is_no_approval(text):
    with pytest.raises(Invalid, match="yes or no"):
        read_answer(ask(APPROVED, kind="approval"), None, text)


def test_structured_values_are_validated_and_normalised():
    question = ask(ACCOUNT, AMOUNT, APPROVED)
    given = {"account": "저축", "amount": "1,000", "approved": False}
    assert read_answer(question, given, None) == {**given, "account": "savings", "amount": 1000}
    for bad in ({"amount": True}, {"amount": [1]}, {"amount": float("nan")}, {"approved": 1}):
        with pytest.raises(Invalid, match="does not fit"):
            read_answer(question, bad, None)
    with pytest.raises(Invalid, match="Did you mean 'amount'"):
        read_answer(question, {"amont": 1}, None)


def test_a_korean_answer_is_refused_in_korean():
    with pytest.raises(Invalid, match="입출금, 저축 중 하나"):
        read_answer(Question("q", "step", "어느 계좌요?", (ACCOUNT,)), None, "아무거나")


def test_optional_fields_can_be_skipped():
    assert read_answer(ask(Field("memo", required=False)), None, "skip") == {"memo": None}


@settings(max_examples=150, deadline=None)
@given(st.text("0123456789,.-/:= 만억천월일원 amountsavingsk\n", max_size=30))
def test_any_text_is_read_or_refused(text):
    question = ask(ACCOUNT, AMOUNT, WHEN, MEMO, IBAN)
    try:
        values = read_answer(question, None, text)
    except Invalid as error:
        assert "ype" in str(error)
    else:
        assert encode(read_answer(question, values, None)) == encode(values)
