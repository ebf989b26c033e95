"""Five agents that review a git repository. `consumes` and `produces` are all the wiring."""

import functools
import os
from collections import Counter
from pathlib import Path
from textwrap import shorten

import repository

from dure.sdk import Ask, Fail, Field, Output, Task, agent

TOP = 8


def on_repository(measure):
    """Calls `measure` with the repository that the input names, and asks if it names none."""

    @functools.wraps(measure)
    def handler(task: Task):
        if root := repository.named_in(answer := task.answers.get("repository") or task.input):
            return measure(root)
        if "repository" in task.answers:
            raise Fail(f"{answer!r} is not a git repository that the worker can read.")
        field = Field("repository", label="a path on the worker's machine")
        return Ask("Which git repository?", [field])

    return handler


@agent(
    repeatable=True,
    produces=["inventory"],
    examples=["How many files and lines are in the repository at ./app?", "Count lines of code"],
)
@on_repository
def inventory(root: Path) -> Output:
    """Counts a git repository's files, lines of code by file type, commits and authors."""
    files = repository.tracked_files(root)
    lines: Counter[str] = Counter()
    for name in files:
        if count := repository.count_lines(root / name):
            lines[Path(name).suffix.lower() or "other"] += count
    authors = repository.commit_authors(root)
    figures = {
        "repository": str(root),
        "files": len(files),
        "lines": lines.total(),
        "lines_by_type": dict(lines.most_common(TOP)),
        "commits": len(authors),
        "authors": len(set(authors)),
    }
    return Output(figures, summary=f"{len(files):,} files, {lines.total():,} lines")


@agent(
    repeatable=True,
    produces=["hot spots"],
    examples=["Which files change most often in ./app?", "Show the churn hot spots"],
)
@on_repository
def hotspots(root: Path) -> Output:
    """Finds the hot spots of a git repository: the files that were changed most often."""
    present = set(repository.tracked_files(root))
    commits = repository.commits_by_file(root)
    ranked = most_first({name: count for name, count in commits.items() if name in present})
    summary = f"most changed: {next(iter(ranked), 'nothing yet')}"
    return Output({"commits_by_file": ranked}, summary=summary)


@agent(
    repeatable=True,
    produces=["lint findings"],
    examples=["Lint the Python code in ./app", "What does ruff find?"],
)
@on_repository
def lint(root: Path) -> Output:
    """Lints a git repository's Python files with ruff, and counts findings by rule and file."""
    files = [name for name in repository.tracked_files(root) if name.endswith(".py")]
    found = repository.lint_findings(root, files)
    rules = most_first(Counter(finding["code"] or "syntax" for finding in found))
    example = {f["code"] or "syntax": shorten(f["message"], 60) for f in reversed(found)}
    figures = {
        "python_files": len(files),
        "findings": len(found),
        "rules": [[rule, count, example[rule]] for rule, count in rules.items()],
        "by_file": most_first(Counter(os.path.relpath(f["filename"], root) for f in found)),
    }
    return Output(figures, summary=f"{len(found):,} findings in {len(files):,} Python files")


@agent(
    repeatable=True,
    consumes=["hot spots", "lint findings"],
    produces=["risk ranking"],
    examples=["Which files are the riskiest in ./app?", "Rank the files by risk"],
)
def risk(task: Task) -> Output:
    """Ranks files by risk: those that change often and also have lint findings come first."""
    commits = result_of("hotspots", task)["commits_by_file"]
    findings = result_of("lint", task)["by_file"]
    scores = most_first({name: commits.get(name, 0) * count for name, count in findings.items()})
    rows = [(name, score, commits[name], findings[name]) for name, score in scores.items() if score]
    if not rows:
        return Output("No committed file has a finding.")
    ranking = table(["File", "Commits × findings", "Commits", "Findings"], rows)
    return Output(ranking, summary=f"riskiest: {rows[0][0]}")


@agent(
    repeatable=True,
    consumes=["inventory", "hot spots", "lint findings", "risk ranking"],
    produces=["review"],
    examples=[
        "Review the repository at /path/to/project",
        "Review this repository",
        "Audit the git repo in ./app and write a report",
        "How healthy is this codebase?",
    ],
)
def report(task: Task) -> Output:
    """Reviews a git repository: writes a code review report on its size, history and quality."""
    size, linted = result_of("inventory", task), result_of("lint", task)
    changed = result_of("hotspots", task)["commits_by_file"]
    sections = [
        f"# Review of {size['repository']}",
        ", ".join(counted(size[f"{what}s"], what) for what in ("file", "line", "commit", "author")),
        table(["Type", "Lines"], size["lines_by_type"].items()),
        "## Hot spots",
        table(["File", "Commits"], changed.items()),
        "## Lint",
        f"{counted(linted['findings'], 'finding')} in "
        f"{counted(linted['python_files'], 'Python file')} "
        f"(ruff, rules {repository.RULES}).",
        table(["Rule", "Findings", "Example"], linted["rules"]),
        "## Risk",
        result_of("risk", task),
    ]
    return Output("\n\n".join(filter(None, sections)), summary="written")


def result_of(name: str, task: Task):
    for result in task.results:
        if result.agent == name and result.output is not None:
            return result.output
    raise Fail(f"This step needs the result of the agent {name!r}. Put it under `after`.")


def counted(number: int, what: str) -> str:
    return f"{number:,} {what}{'' if number == 1 else 's'}"


def most_first(counts: dict[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


def table(headers: list[str], rows) -> str:
    """Markdown that also lines up as plain text."""
    body = [[cell(value) for value in row] for row in list(rows)[:TOP]]
    widths = [max(map(len, column)) for column in zip(headers, *body, strict=True)]
    lines = [headers, ["-" * width for width in widths], *body] if body else []
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def cell(value: str | int) -> str:
    return f"{value:,}" if isinstance(value, int) else " ".join(value.split()).replace("|", "\\|")
