"""Finds the repository that a sentence names, and reads it with git and ruff. It writes nothing."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from dure.sdk import Fail

RULES = "E4,E7,E9,F,B,C90"
"""Likely bugs and tangled functions, not matters of style."""
_FILES_PER_CALL = 500
_PATH_WORDS_MAX = 8


def named_in(sentence: str) -> Path | None:
    """The top folder of the first repository named. A path may hold spaces, quoted or not."""
    for text in _possible_paths(sentence):
        folder = os.path.expanduser(text)
        if os.path.isdir(folder):
            found = _run(["git", "rev-parse", "--show-toplevel"], Path(folder))
            if found.returncode == 0:
                return Path(os.fsdecode(found.stdout).removesuffix("\n"))
    return None


def _possible_paths(sentence: str) -> Iterator[str]:
    yield sentence.strip()
    yield from (match[2] for match in re.finditer(r"""(["'`])(.+?)\1""", sentence))
    words = sentence.split()
    starts = [i for i, word in enumerate(words) if "/" in word or word[0] in ".~"]
    for start in starts:
        for end in range(min(start + _PATH_WORDS_MAX, len(words)), start, -1):
            text = " ".join(words[start:end])
            yield from (text, text.rstrip(",;:?!"), text.rstrip(".,;:?!"))
    if not starts and re.search(r"\b(this|current) (git )?(repo|project|code)", sentence, re.I):
        yield "."


def tracked_files(root: Path) -> list[str]:
    """Without links, submodules and files that were deleted from the work tree."""
    names = dict.fromkeys(_git(root, "ls-files", "-z").split("\0"))
    return [name for name in names if (root / name).is_file() and not (root / name).is_symlink()]


def count_lines(path: Path) -> int | None:
    """Newlines, as `wc -l` counts. None for a file that git would call binary."""
    with path.open("rb") as file:
        start = file.read(8_000)
        if b"\0" in start:
            return None
        rest = iter(lambda: file.read(1 << 20), b"")
        return start.count(b"\n") + sum(block.count(b"\n") for block in rest)


def commit_authors(root: Path) -> list[str]:
    """The address of each commit's author."""
    return _log(root, "--format=%aE").splitlines()


def commits_by_file(root: Path) -> Counter[str]:
    """Merges are left out, and a renamed file starts again from one."""
    names = _log(root, "--no-merges", "--no-renames", "--format=", "--name-only", "-z")
    return Counter(filter(None, names.split("\0")))


def lint_findings(root: Path, files: list[str]) -> list[dict]:
    """The repository's own ruff settings are not read: they could switch on fixes."""
    if not find_spec("ruff"):
        raise Fail("ruff is not installed beside Dure. Run: pip install ruff")
    command = [sys.executable, "-Pm", "ruff", "check", "--isolated", "--no-cache", "--exit-zero"]
    command += ["--select", RULES, "--output-format", "json", "--"]
    findings = []
    for start in range(0, len(files), _FILES_PER_CALL):
        findings += json.loads(_output([*command, *files[start : start + _FILES_PER_CALL]], root))
    return findings


def _log(root: Path, *options: str) -> str:
    has_commits = _run(["git", "rev-parse", "--verify", "HEAD"], root).returncode == 0
    return _git(root, "log", "--no-show-signature", *options) if has_commits else ""


def _git(root: Path, *arguments: str) -> str:
    return _output(["git", "-c", "core.fsmonitor=false", *arguments], root)


def _output(command: list[str], root: Path) -> str:
    done = _run(command, root)
    if done.returncode:
        raise Fail(done.stderr.decode(errors="replace").strip())
    return os.fsdecode(done.stdout)


def _run(command: list[str], folder: Path) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, cwd=folder, capture_output=True, check=False)
