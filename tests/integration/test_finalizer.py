"""The finalizer's answers, with and without a model."""

import msgspec
import pytest

from dure.events.cards import FINALIZER
from dure.events.stages import FinalizeTask
from dure.events.values import FileRef, Turn
from dure.events.work import StepRequest, StepResult
from dure.finalizer.answer import Finalizer
from dure.llm import ModelMisconfigured, model_for
from dure.sdk import RetryLater, Task
from dure.sdk.testing import Trial
from dure.settings import Settings
from tests.support.model import Error, Say, ScriptedModel

NEWS = StepResult("news", "search", "done", "Find the news", "Sales rose. {{price.output}}")
PRICE = StepResult("price", "quotes", "done", output={"usd": 12.5, "range": {"low": 11}})
BROKEN = StepResult("rating", "ratings", "failed", error="The feed\nis down.")


@pytest.fixture
def server():
    with ScriptedModel() as scripted:
        yield scripted


async def finalize(stage, *results, server=None, attempt=1):
    """Also checks that the answer was streamed."""
    settings = server.configure(Settings()) if server else Settings()
    data = msgspec.to_builtins(stage)
    step = StepRequest("r", "s", FINALIZER, attempt, 0, 0, 0, "p", "", 10, data, results=results)
    model, trial = model_for(settings, "finalizer"), Trial()
    try:
        answer = await Finalizer(model, settings).answer(Task(step, trial))
    finally:
        if model:
            await model.aclose()
    assert "".join(trial.report.text).endswith(answer)
    return answer


async def test_without_a_model_the_report_names_failures_beside_results():
    stage = FinalizeTask("How is Acme?", failures=(BROKEN,), stopped="Its time ran out.")
    assert await finalize(stage, NEWS, PRICE) == (
        "## Find the news\n\nSales rose. {{price.output}}\n\n"
        "## price\n\n- usd: 12.5\n- range:\n  - low: 11\n\n"
        "## Not completed\n\n- rating (ratings, failed): The feed is down.\n\n"
        "The run stopped early: Its time ran out."
    )


async def test_records_become_a_table_and_files_are_named():
    rows = [{"name": "a|b", "n": 1}, {"n": None, "name": "c"}]
    file = FileRef("f", "chart.png", "image/png", 1, "0")
    result = StepResult("rows", "db", "done", output=rows, files=(file,))
    assert await finalize(FinalizeTask("List"), result) == (
        "| name | n |\n| --- | --- |\n| a\\|b | 1 |\n| c |  |\n\nFiles: chart.png"
    )


@pytest.mark.parametrize(
    ("text", "heading"),
    [("Acme stock 어때?", "완료하지 못한 작업"), ("Translate 안녕 into French", "Not completed")],
)
async def test_the_report_is_in_the_language_of_the_request(text, heading):
    assert f"## {heading}" in await finalize(FinalizeTask(text, failures=(BROKEN,)))


async def test_several_results_take_one_streamed_call_and_failures_cannot_be_left_out(server):
    server.script("Acme is up, at 12.5 dollars.")
    stage = FinalizeTask("How is Acme?", failures=(BROKEN,))
    answer = await finalize(stage, NEWS, PRICE, server=server)
    assert answer.startswith("Acme is up, at 12.5 dollars.\n\n## Not completed\n\n- rating")
    [request] = server.requests
    assert request.body["stream"]
    assert all(part in request.text for part in ("How is Acme?", "Sales rose.", "12.5", "is down"))


async def test_one_result_is_unchanged_and_takes_no_call(server):
    assert await finalize(FinalizeTask("News?"), NEWS, server=server) == NEWS.output
    assert server.requests == []


async def test_a_general_answer_says_when_it_stands_in_for_an_agent(server):
    server.script("Canberra.", "Fine, thanks.")
    stage = FinalizeTask("Capital of Australia?", no_agent="No agent knows geography.")
    assert (await finalize(stage, server=server)).endswith("a general answer.\n\nCanberra.")
    assert (await finalize(stage)).endswith("this request.\n\nNo agent knows geography.")

    chat = FinalizeTask("How are you?", history=(Turn("user", "I am Ana."),))
    assert await finalize(chat, server=server) == "Fine, thanks."
    assert "I am Ana." in server.requests[1].text
    assert "Tell me what you need" in await finalize(chat)


async def test_a_wrong_key_is_stated_and_loses_no_results(server):
    server.respond = Error(401)
    answer = await finalize(FinalizeTask("How is Acme?"), NEWS, PRICE, server=server)
    assert answer.index("DURE_MODEL_KEY") < answer.index("Sales rose.")
    with pytest.raises(ModelMisconfigured):
        await finalize(FinalizeTask("How are you?"), server=server)


async def test_a_busy_model_is_waited_for_until_the_last_attempt(server):
    server.respond = Error(429, retry_after=30)
    with pytest.raises(RetryLater):
        await finalize(FinalizeTask("Acme?"), NEWS, PRICE, server=server)
    answer = await finalize(FinalizeTask("Acme?"), NEWS, PRICE, server=server, attempt=3)
    assert answer.index("429") < answer.index("Sales rose.")


async def test_a_model_that_repeats_its_prompt_loses_no_results(server):
    server.script(lambda request: request.messages[1]["content"][:100])
    answer = await finalize(FinalizeTask("Acme?"), NEWS, PRICE, server=server)
    assert answer.index("repeated its prompt") < answer.index("Sales rose.")
    assert "<!--" not in answer


async def test_a_cut_off_answer_says_so(server):
    server.script(Say("Acme is", finish="length"))
    assert "cut off" in await finalize(FinalizeTask("Acme?"), NEWS, PRICE, server=server)
