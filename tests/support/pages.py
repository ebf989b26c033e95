"""The project's Markdown pages, and the code that they show."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)


@dataclass(frozen=True)
class Block:
    page: Path
    language: str
    text: str

    @property
    def file(self):
        named = re.match(r"# file: (\S+)\n", self.text)
        return named and named[1]


def name(page):
    return str(page.relative_to(ROOT))


def blocks(*pages):
    return [Block(page, *found) for page in pages for found in _FENCE.findall(page.read_text())]


def prose(page):
    return _FENCE.sub("", page.read_text())


def spans(page):
    """What stands in backticks, outside the blocks."""
    return re.findall(r"`([^`]+)`", prose(page))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def rows(page):
    """The cells of each row of each table, without their backticks."""
    lines = re.findall(r"^\|(.*)\|$", prose(page), re.M)
    return [[cell.strip().strip("`") for cell in re.split(r"(?<!\\)\|", line)] for line in lines]
