from pathlib import Path

import pytest
from msgspec.structs import replace

from dure.sdk import Client
from tests.support.processes import Processes, dure
from tests.support.servers import Nats
from tests.support.stack import Stack
from tests.support.waiting import until

FINANCE = Path(__file__).parents[2] / "examples/finance"
AGENTS = 7


def orders(settings):
    book = settings.data_dir / "finance-orders.jsonl"
    return book.read_text().splitlines() if book.exists() else []


async def online(client):
    async def all_there():
        return sum(record.online for record in await client.agents()) == AGENTS

    await until(all_there)


@pytest.fixture
async def finance(settings, monkeypatch):
    monkeypatch.setenv("DURE_DATA", settings.data)
    async with Stack(settings, agents=[FINANCE]) as stack:
        await online(stack.client)
        yield stack


async def test_one_conversation_outlives_every_process(settings):
    async def say(text):
        async with Client(settings) as client:
            await online(client)
            return await (await client.send(text, conversation_id="c")).wait()

    with Nats() as nats:
        settings = replace(settings, nats_url=nats.url)
        async with Processes(settings, agents=[FINANCE]) as processes:
            await processes.start()
            assert "Hello" in (await say("Hi!")).answer
            asked = await say("Invest my money")
            (question,) = asked.questions
            assert sorted(question.steps) == ["balance", "prices"]
            assert sorted(field.name for field in question.fields) == ["account", "currency"]

            for replica in processes.all:
                replica.kill()
            nats.restart()
            for replica in processes.all:
                replica.spawn()
            for replica in processes.all:
                await replica.ready()

            advised = await say("savings, won")
            (approval,) = advised.questions
            assert (advised.id, approval.kind, orders(settings)) == (asked.id, "approval", [])
            assert "Buy 97 WORLD for ₩14,718,780" in approval.text
            placed = await say("yes")
            assert "is placed" in placed.answer and len(orders(settings)) == 1

            revised = await say("more conservative, please")
            assert (revised.intent, revised.status) == ("continuation_request", "completed")
            assert "conservative" in revised.answer and "DIVIDEND" in revised.answer
            attempts = {step.id: step.attempt for step in revised.steps}
            assert (attempts["balance"], attempts["allocation"]) == (0, 1)
            assert "₩27,000,000" in (await say("What is my balance?")).answer
    assert len(orders(settings)) == 1


@pytest.mark.usefixtures("patient")
async def test_the_conversation_in_korean_with_a_revision_before_the_approval(finance):
    lines = [
        "안녕하세요",
        "내 돈을 투자해줘",
        "저축 계좌, 원화로",
        "아니, 더 보수적으로 해줘",
        "네",
        "고마워요",
    ]
    chat = await dure(finance.settings, "chat", stdin="\n".join(lines))
    assert chat.returncode == 0, chat.stderr
    for part in ("무엇을 도와드릴까요", "어느 계좌", "보수적 선택", "완료", "다행입니다"):
        assert part in chat.stdout
    (order,) = orders(finance.settings)
    assert "DIVIDEND" in order


async def test_ask_without_a_terminal_prints_the_question_and_how_to_answer(finance):
    asked = await dure(finance.settings, "ask", "What is my balance?")
    assert asked.returncode == 3 and "Which account" in asked.stdout
    run = asked.stdout.partition("dure answer ")[2].split()[0]
    answered = await dure(finance.settings, "answer", run, "checking, dollars")
    assert answered.returncode == 0 and "$6,787.65" in answered.stdout
