from pathlib import Path

import pytest

from dure.classifier.classify import Classifier
from dure.classifier.evaluation import Row, evaluate
from dure.classifier.likeness import Likeness
from dure.cli.jsonl import read_jsonl
from dure.events.stages import ClassifyTask, OpenQuestion
from dure.events.values import APPROVED, Choice, Field, Question, Turn
from dure.llm import model_for
from dure.settings import Settings
from tests.support.model import ScriptedModel

SETTINGS = Settings(embedding_model="none")
ACCOUNT = Field("account", choices=("checking", Choice("savings", ("저축",))))
WHICH = Question("which", "a", "Which account?", (ACCOUNT,))
NUMBER = Question("number", "a", "What is the account number?", (Field("number"),))
AMOUNT = Question("amount", "b", "How much, and what for?", (Field("sum", "number"), Field("memo")))
OFFER = Question("offer", "a", "Shall I book it?", (Field("reply"),))
ORDER = Question("order", "c", "Buy 3 shares?", (APPROVED,), "approval")
MAIL = Question("mail", "d", "Send the mail?", (APPROVED,), "approval")


def message(text, *questions, **fields):
    history = [Turn("user", "Move my money"), *(Turn("assistant", q.text) for q in questions)]
    asked = tuple(OpenQuestion("run", question) for question in questions)
    return ClassifyTask(text, tuple(history) if questions else (), asked, **fields)


@pytest.fixture
async def local():
    async with Likeness(SETTINGS) as likeness:
        yield Classifier(likeness)


@pytest.mark.parametrize(
    ("task", "intent", "question"),
    [
        (message("Hi, send the report"), "new_request", None),
        (message("hello", has_files=True), "new_request", None),
        (message("Hi 👋"), "general_answer", None),
        (message("savings please", WHICH), "parameter_response", "which"),
        (message("저축 계좌요", WHICH), "parameter_response", "which"),
        (message("savings", WHICH, ORDER), "parameter_response", "which"),
        (message("500, rent", WHICH, AMOUNT), "parameter_response", "amount"),
        (message("2.500, rent", AMOUNT, WHICH), "parameter_response", "amount"),
        (message("never mind, what is 2.500 in won?", AMOUNT), "new_request", None),
        (message("Yes", ORDER, WHICH), "parameter_response", "order"),
        (message("1: yes", ORDER, MAIL), "parameter_response", "order"),
        (message("123-456", NUMBER), "parameter_response", None),
        (message("savings or checking", WHICH), "parameter_response", None),
        (message("never mind, what's the weather?", NUMBER), "new_request", None),
        (message("never mind, what's the weather in 3 days?", AMOUNT), "new_request", None),
        (message("no, make it smaller", ORDER), "continuation_request", None),
        (message("yes, but only half", ORDER), "continuation_request", None),
        (message("who are you?", WHICH), "general_answer", None),
        (message("good night", NUMBER), "general_answer", None),
        (message("Sure, that is all I need, thanks!"), "general_answer", None),
        (message("thank the team on chat"), "new_request", None),
        (message("Yes, but not now. Find me a flat first", OFFER), "new_request", None),
        (message("I'm fine with that", OFFER), "parameter_response", None),
    ],
    ids=lambda value: getattr(value, "text", ""),
)
async def test_clear_messages_need_no_model(local, task, intent, question):
    decision = await local.classify(task)
    assert (decision.classification.intent, decision.classification.question_id) == (
        intent,
        question,
    )
    assert decision.clear


@pytest.mark.parametrize(
    ("reply", "text", "intent"),
    [
        ("Your portfolio has been prepared.", "more conservative, please", "continuation_request"),
        ("포트폴리오를 작성했습니다.", "좀 더 보수적으로 해줘", "continuation_request"),
        ("Your portfolio has been prepared.", "Thanks. Book a meeting room", "new_request"),
    ],
)
async def test_finished_work_can_still_be_revised(local, reply, text, intent):
    task = ClassifyTask(text, (Turn("user", "Draft a portfolio"), Turn("assistant", reply)))
    assert (await local.classify(task)).classification.intent == intent


async def test_a_greeting_is_answered_in_its_language(local):
    assert "Hello" in (await local.classify(message("good morning"))).classification.reply
    assert "안녕하세요" in (await local.classify(message("안녕!"))).classification.reply


async def test_one_yes_approves_neither_of_two_actions(local):
    answer = (await local.classify(message("yes", ORDER, MAIL))).classification
    assert answer.intent == "general_answer"
    assert "1. Buy 3 shares?\n2. Send the mail?" in answer.reply


async def test_a_huge_message_is_judged_by_its_start(local):
    task = message("Never mind, summarise this: " + "how are you, " * 60_000, AMOUNT, WHICH)
    assert (await local.classify(task)).classification.intent == "new_request"


@pytest.mark.parametrize(
    ("question", "said", "values"),
    [
        (WHICH, {"field": "account", "value": "savings"}, {"account": "savings"}),
        (WHICH, {"field": "account", "value": "offshore"}, None),
        (ORDER, {"field": "approved", "value": "yes"}, None),
    ],
)
async def test_a_models_values_are_checked_and_never_approve(local, question, said, values):
    reply = {"intent": "parameter_response", "question_id": question.id, "values": [said]}
    with ScriptedModel(reply) as server:
        async with model_for(server.configure(SETTINGS), "classifier") as model:
            task = message("could you pick whatever earns interest", question)
            decision = await Classifier(local.likeness, model).classify(task)
    assert decision.classification.values == values
    assert decision.classification.by_model and len(server.requests) == 1


async def test_an_unusable_reply_leaves_it_to_local_signals(local):
    with ScriptedModel("no idea") as server:
        async with model_for(server.configure(SETTINGS), "classifier") as model:
            task = message("Can you put it in production?", NUMBER)
            decision = await Classifier(local.likeness, model).classify(task)
    assert not decision.classification.by_model and len(server.requests) == 1


async def test_the_sentence_model_knows_small_talk_that_no_list_has(local):
    task = message("do you have siblings")
    assert (await local.classify(task)).classification.intent == "new_request"
    async with Likeness(Settings()) as likeness:
        classify = Classifier(likeness).classify
        assert (await classify(task)).classification.intent == "general_answer"
        stock = await classify(message("do you have laptops in stock"))
        assert stock.classification.intent == "new_request"


async def test_likeness_to_small_talk_does_not_turn_work_away():
    async with Likeness(Settings()) as likeness:
        classify = Classifier(likeness).classify
        for task in (
            message("which nationality are you"),
            message("do you work for anyone else?", NUMBER),
        ):
            assert (await classify(task)).classification.intent == "general_answer", task.text
        for text in ("who programmed this module", "which tasks are overdue"):
            assert (await classify(message(text))).classification.intent == "new_request", text


async def test_conversations_of_many_domains_are_understood(local):
    scores = await evaluate(local, read_jsonl(Path(__file__).parents[1] / "data/intent.jsonl", Row))
    assert scores.accuracy >= 0.93
    assert scores.pending_not_answer_accuracy >= 0.85
    assert scores.skips_model_share >= 0.55
    assert scores.skips_model_accuracy >= 0.97
