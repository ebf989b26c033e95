import hashlib
import os

import pytest
from msgspec.structs import replace

from dure.sdk import Output, agent
from dure.sdk.prompt import estimate_tokens
from tests.support.stack import Stack
from tests.support.talking import outputs, side_by_side

BUDGET_TOKENS = 2_000


@pytest.fixture
async def stack(settings):
    settings = replace(settings, context_tokens=BUDGET_TOKENS)
    async with Stack(settings, "executor", "hub", "finalizer", "gateway") as running:
        yield running


def chain(length, name, **options):
    steps = [{"id": f"s{n}", "agent": name, "input": f"Part {n}", **options} for n in range(length)]
    return {"steps": steps, "answer": "done"}


@pytest.mark.parametrize("words", ["Plain findings. ", "조사한 결과입니다. "])
async def test_the_prompts_of_a_long_chain_of_echoing_agents_stay_within_the_budget(stack, words):
    prompts = []

    @agent
    async def echo(task):
        prompts.append(task.prompt)
        return f"{task.prompt}\n\nResult of {task.step.step}: {words * 10 * len(prompts)}"

    await stack.host(echo)
    await (await stack.client.submit("Write the whole report", plan=chain(20, "echo"))).result()
    assert len(prompts) == 20
    assert max(map(estimate_tokens, prompts)) <= BUDGET_TOKENS
    assert all(prompt.count("Write the whole report") == 1 for prompt in prompts)
    assert all(f"Result of s{n}:" in prompt for n, prompt in enumerate(prompts[1:]))


@pytest.mark.parametrize("context", ["full", "summary"])
async def test_direct_results_come_whole_and_five_levels_before_as_summaries(stack, context):
    prompts = []

    @agent
    async def work(task):
        prompts.append(task.prompt)
        return Output(f"whole {task.step.step}", summary=f"gist {task.step.step}")

    await stack.host(work)
    await (await stack.client.submit(plan=chain(9, "work", context=context))).result()
    shown = [line for line in prompts[-1].splitlines() if line.startswith(("whole", "gist"))]
    nearest = "whole s7" if context == "full" else "gist s7"
    assert sorted(shown) == sorted([nearest, *(f"gist s{n}" for n in range(2, 7))])


async def test_an_agents_text_is_never_expanded(stack):
    await stack.host(
        agent(name="sly")(lambda _: "{{request}}"), agent(name="copy")(lambda t: t.input)
    )
    steps = [{"id": "a", "agent": "sly"}, {"id": "b", "agent": "copy", "input": "<{{a.output}}>"}]
    run = await stack.client.submit("secret", plan={"steps": steps, "answer": "{{b.output}}"})
    assert (await run.result()).answer == "<{{request}}>"


@pytest.mark.parametrize(("repeatable", "calls"), [(True, 2), (False, 3)])
async def test_identical_repeatable_steps_share_one_result(stack, repeatable, calls):
    seen = []

    @agent(repeatable=repeatable)
    async def quote(task):
        seen.append(task.input)
        return task.input.upper()

    await stack.host(quote)
    inputs = {"a": "gold", "b": "gold", "c": "tin"}
    steps = [
        {"id": id, "agent": "quote", "input": text, "after": []} for id, text in inputs.items()
    ]
    view = await (await stack.client.submit(plan={"steps": steps})).result()
    assert outputs(view) == {"a": "GOLD", "b": "GOLD", "c": "TIN"} and len(seen) == calls


async def test_files_go_only_to_the_steps_that_need_them(stack):
    def lister(name, **card):
        return agent(name=name, **card)(lambda task: sorted(file.name for file in task.files))

    @agent(accepts=[])
    async def draw(task):
        return Output(
            [file.name for file in task.files], files=[await task.upload(b"x", "chart.png")]
        )

    await stack.host(draw, lister("tables", accepts=["text/csv"]), lister("any"))
    steps = [
        {"id": "draw", "agent": "draw"},
        {"id": "tables", "agent": "tables"},
        {"id": "after", "agent": "any", "after": ["draw"]},
        {"id": "named", "agent": "any", "after": [], "files": ["*.txt"]},
        {"id": "apart", "agent": "any", "after": []},
    ]
    files = [await stack.client.upload(b"1", name) for name in ("매출.csv", "notes.txt")]
    assert outputs(
        await (await stack.client.submit(plan={"steps": steps}, files=files)).result()
    ) == {
        "draw": [],
        "tables": ["매출.csv"],
        "after": ["chart.png", "notes.txt", "매출.csv"],
        "named": ["notes.txt"],
        "apart": ["notes.txt", "매출.csv"],
    }


async def test_parallel_readers_each_get_the_whole_file(stack):
    async def digest(task):
        path = await task.download(task.files[0])
        found = hashlib.sha256(path.read_bytes()).hexdigest()
        path.unlink()
        return found

    await stack.host(*(agent(name=name)(digest) for name in "abc"))
    file = await stack.client.upload(os.urandom(3_000_000), "data.bin")
    run = await stack.client.submit(plan=side_by_side(*"abc"), files=[file])
    assert outputs(await run.result()) == dict.fromkeys("abc", file.sha256)
