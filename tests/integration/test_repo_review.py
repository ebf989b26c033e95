"""The repository review example, on a repository whose figures are known."""

import subprocess
from pathlib import Path

import pytest

from dure.documents import read_document
from dure.events.plans import Plan
from tests.support.stack import Stack

EXAMPLE = Path(__file__).parents[2] / "examples" / "repo-review"
COMMITS = [
    {"calm.py": "import os\nimport re\nimport sys\n", "notes 메모.md": "one\n", "logo.png": "\0\n"},
    {"busy.py": "import os\n", "ruff.toml": "fix = true\n"},
    {"busy.py": "import os\nprint(missing)\n"},
    {"busy.py": "import os\nprint(missing)\nprint(1)\n", "notes 메모.md": "one\ntwo\n"},
]


def git(folder, *arguments):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *author, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    git(folder, "init")
    for files in COMMITS:
        for name, text in files.items():
            (folder / name).write_text(text)
        git(folder, "add", ".")
        git(folder, "commit", "-m", "Change")
    return folder


@pytest.fixture
async def client(settings):
    async with Stack(settings, agents=[EXAMPLE]) as stack:
        yield stack.client


async def test_one_sentence_gets_a_review_with_true_figures(client, repository):
    result = await (await client.submit(f"Review the repository at {repository}.")).wait()
    assert result.status == "completed", result.waiting or result.error
    outputs = {step.agent: step.output for step in result.steps}
    assert outputs["hotspots"]["commits_by_file"]["notes 메모.md"] == 2
    ranking = [row.replace("|", "").split() for row in outputs["risk"].splitlines()[2:]]
    assert ranking == [["busy.py", "6", "3", "2"], ["calm.py", "3", "1", "3"]]
    assert "5 files, 9 lines, 4 commits, 1 author" in result.answer
    assert "5 findings in 2 Python files" in result.answer
    assert git(repository, "status", "--porcelain") == b""


@pytest.mark.usefixtures("patient")
async def test_without_a_repository_it_asks_once(client, tmp_path):
    git(tmp_path, "init", "new")
    run = await client.submit("/no/such/folder", plan=read_document(EXAMPLE / "plan.yaml", Plan))
    [question] = (await run.wait()).questions
    assert set(question.steps) == {"inventory", "hotspots", "lint"}
    await run.answer(values={"repository": str(tmp_path / "new")})
    assert "0 files, 0 lines, 0 commits" in (await run.result()).answer
