import json

from dure.sdk import Wait, agent
from tests.support.processes import dure
from tests.support.talking import ACCOUNT, asking


@agent(repeatable=True, examples=["Describe the attachment"])
async def describe(task):
    """Describes an attachment."""
    return f"\x1b[2J{[file.name for file in task.files]} for {list(task.memory)}"


@agent(links=["describe"], examples=["Organise the picnic"])
async def organiser(task):
    """Organises a picnic."""
    task.delegate("Look at the menu", "describe")
    return "Organised" if task.delegates else Wait(all=True)


async def test_attachments_memory_and_delegations(stack, tmp_path):
    await stack.host(describe, organiser)
    (file := tmp_path / "my notes.txt").write_text("hello")
    lines = [
        "\ufeff/remember I am vegan", "/remember I am tall", "/forget tall", f"/attach '{file}'",
        "", "Describe the attachment", "/new", "Organise the picnic",
        "/orchestrate market Describe the attachment", "/remembr x", "/quit", "Hello",
    ]  # fmt: skip
    chat = await dure(stack.settings, "chat", "--user", "ann", stdin="\r\n".join(lines))
    assert "['my notes.txt'] for ['I am vegan']" in chat.stdout
    assert "organiser → @describe: Look at the menu" in chat.stdout
    assert "lead → @describe: " in chat.stdout
    assert "\x1b" not in chat.stdout and "Hello" not in chat.stdout
    assert chat.returncode == 1 and "Did you mean 'remember'?" in chat.stderr

    listed = await dure(stack.settings, "memory", "--user", "ann", "--json")
    assert json.loads(listed.stdout) == {"facts": ["I am vegan"]}
    forgotten = await dure(stack.settings, "memory", "forget", "--all", "--user", "ann")
    assert forgotten.stdout == "Nothing is remembered.\n"


async def test_eval_intent_scores_a_file_as_windows_saves_it(settings, tmp_path):
    rows = [
        {"message": "안녕", "intent": "general_answer", "kind": "ignored"},
        {"message": "Paris", "intent": "new_request", "pending_question": "Which city?"},
    ]
    (file := tmp_path / "rows.jsonl").write_text(
        "\r\n\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig"
    )
    scores = json.loads((await dure(settings, "eval", "intent", file, "--json")).stdout)
    assert (scores["accuracy"], scores["pending_not_answer_accuracy"]) == (0.5, 0)


async def test_a_later_chat_takes_up_the_open_question(stack):
    await stack.host(asking("balance", ACCOUNT))
    await (await stack.client.send("Get the balance", conversation_id="a/b c")).wait()
    chat = await dure(stack.settings, "chat", "--conversation", "a/b c", stdin="the second one\n")
    assert "What does balance need?" in chat.stdout and '"savings"' in chat.stdout
