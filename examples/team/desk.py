"""A proofreading desk: an editor and three members that work on attached Markdown files."""

import re
from collections.abc import AsyncIterator

from dure.sdk import Fail, Task, Wait, agent

LONG_SENTENCE_WORDS = 35
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
HEADING = re.compile(r"^#+ +(.+)$", re.MULTILINE)


async def pages(task: Task) -> AsyncIterator[tuple[str, str]]:
    """Each attachment's name and text, with code blocks blanked so that line numbers hold."""
    if not task.files:
        raise Fail("There is nothing to read. Attach a Markdown file with --file.")
    for file in task.files:
        text = (await task.read(file)).decode("utf-8-sig", "replace").replace("\r\n", "\n")
        yield file.name, FENCED.sub(lambda block: "\n" * block[0].count("\n"), text)


def finding(name: str, text: str, position: int, what: str) -> str:
    line = text.count("\n", 0, position) + 1
    return f"- {name}, line {line}: {what}"


@agent(team="desk", level=0, tags=["outline", "headings", "length"], repeatable=True)
async def outline(task: Task) -> str:
    """Lists a page's headings and counts its words."""
    lines = [
        f"- {name}: {len(text.split())} words under {', '.join(HEADING.findall(text)) or 'none'}"
        async for name, text in pages(task)
    ]
    return "\n".join(lines)


@agent(team="desk", level=1, tags=["links", "anchors"], repeatable=True)
async def links(task: Task) -> str:
    """Finds links to headings that a page does not have."""
    found = []
    async for name, text in pages(task):
        titles = (title.strip().lower() for title in HEADING.findall(text))
        anchors = {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}
        found += [
            finding(name, text, link.start(), f"no heading for #{link[1]}")
            for link in re.finditer(r"]\(#([^)]+)\)", text)
            if link[1] not in anchors
        ]
    return "\n".join(found) or "Every link has its heading."


@agent(team="desk", level=1, tags=["prose", "wording", "sentences"], repeatable=True)
async def prose(task: Task) -> str:
    """Finds doubled words and overlong sentences."""
    found = []
    async for name, text in pages(task):
        found += [
            finding(name, text, twice.start(), f"“{twice[1]}” is doubled")
            for twice in re.finditer(r"\b([^\W\d]+)\s\1\b", text, re.IGNORECASE)
        ]
        found += [
            finding(name, text, sentence.start(), f"a sentence of {words} words")
            for sentence in re.finditer(r"\w(?:[^.!?|\n]|\n(?=\w))*", text)
            if (words := len(sentence[0].split())) > LONG_SENTENCE_WORDS
        ]
    return "\n".join(found) or "The wording is clean."


@agent(
    team="desk",
    leads=True,
    level=2,
    tags=["proofread", "edit"],
    examples=["Proofread this draft", "Proofread the attached page", "이 글을 교정해줘"],
    repeatable=True,
)
async def editor(task: Task) -> str | Wait:
    """Proofreads a draft, with its team, and writes up what they find."""
    results = task.results or tuple(task.delegates.values())
    if not results:
        first = task.delegate("Outline the draft", "outline", key="outline")
        task.delegate("Check the links", "links", key="links", after=[first])
        task.delegate("Check the wording", "prose", key="prose", after=[first])
        return Wait(all=True)
    if not any(result.output for result in results):
        raise Fail(results[0].error or "No member has a result.")
    return "\n\n".join(f"## {r.agent}\n\n{r.output or r.error or r.summary}" for r in results)
