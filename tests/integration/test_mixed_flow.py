"""The example with a Python agent, a command and an A2A agent."""

import runpy
import shutil
from pathlib import Path

from dure.documents import read_document
from dure.events.plans import Plan
from tests.support.asgi import serving
from tests.support.stack import Stack

EXAMPLE = Path(__file__).parents[2] / "examples" / "mixed-flow"


async def test_notes_are_published_only_once_approved(settings, tmp_path, capsys):
    folder = shutil.copytree(EXAMPLE, tmp_path / "flow")
    plan, definition = read_document(folder / "plan.yaml", Plan), folder / "publisher.yaml"
    async with serving(runpy.run_path(folder / "publisher_server.py")["application"]) as app:
        definition.write_text(definition.read_text().replace("http://127.0.0.1:9999", app.url))
        async with Stack(
            settings, "executor", "hub", "finalizer", "worker", agents=[folder]
        ) as stack:
            refused = await stack.client.submit("a secret", plan=plan)
            await refused.wait()
            await refused.answer("no")
            assert (await refused.result()).steps[-1].status == "skipped"

            run = await stack.client.submit("faster search; dark mode; faster search", plan=plan)
            assert (await run.wait()).questions[0].kind == "approval"
            await run.answer("yes")
            assert (await run.wait()).questions[0].text == "Where should the notes go?"
            await run.answer("the blog")
            result = await run.result()
    assert result.answer.strip() == "Published to the blog:\n- Dark mode\n- Faster search"
    assert capsys.readouterr().out.count("Published") == 1
