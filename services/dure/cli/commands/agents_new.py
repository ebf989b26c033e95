"""`dure agents new`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Final, Literal

from cyclopts import Parameter

from dure.cli.options import Json
from dure.cli.output import print_json, say
from dure.events.cards import RESERVED_NAMES
from dure.events.errors import Conflict, Invalid
from dure.worker.a2a.spec import url_problem

Kind = Literal["python", "llm", "command", "a2a"]

_NAME: Final = re.compile(r"[^\W_][\w-]{0,63}")
_STARTERS: Final[dict[Kind, str]] = {
    "python": '''\
from dure.sdk import Task, agent


# Dure picks agents by their descriptions, so the docstring says what this one is for.
# Take out `repeatable` if running it twice could do harm.
@agent(name="{name}", repeatable=True)
async def handle(task: Task) -> str:
    """Writes a text in capitals."""
    return task.input.upper()
''',
    "llm": """\
# Uses the model in DURE_MODEL, DURE_MODEL_URL and DURE_MODEL_KEY.
name: "{name}"
description: Summarizes a text in three sentences.
repeatable: true
llm:
  prompt: Summarize what you are given in at most three sentences, in its own language.
  # tools:
  #   - mcp: [python, server.py]
  #     allow: [read_note, write_note]
  #     approval: [write_note]
""",
    "command": """\
name: "{name}"
description: Counts the words in a text.
repeatable: true
command:
  run: [wc, -w]  # The input comes on standard input, and what it prints is the output.
  # run: [node, ./script.js]  # A file beside this one needs the "./".
  timeout_s: 60
""",
    "a2a": """\
# The description and the skills come from the agent's card.
name: "{name}"
a2a:
  url: "{url}"
  # token: env:AGENT_TOKEN
  # file_hosts: [files.example.com]
""",
}


def agents_new(
    name: str,
    *,
    kind: Kind = "python",
    folder: Path = Path("agents"),
    url: Annotated[
        str, Parameter(help="The agent's address. The kind a2a needs it.", show_default=False)
    ] = "",
    json: Json = False,
) -> None:
    """Write a new agent to start from."""
    if not _NAME.fullmatch(name) or name in RESERVED_NAMES:
        raise Invalid(
            f"{name!r} cannot name an agent. Use up to 64 letters, digits, '-' and '_', "
            f"and none of Dure's own names: {', '.join(sorted(RESERVED_NAMES))}."
        )
    if kind == "a2a" and not url:
        raise Invalid("An A2A agent needs --url, such as https://agents.example.com/fx.")
    if url and (problem := url_problem(url)):
        raise Invalid(f"--url {problem}.")
    path = folder / (f"{name.replace('-', '_')}.py" if kind == "python" else f"{name}.yaml")
    text = _STARTERS[kind].format(name=name, url=url.replace('"', "%22").replace("\\", "%5C"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise Conflict(f"{error.filename} exists. Choose another name or --folder.") from None
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}.") from None
    if json:
        print_json({"name": name, "kind": kind, "path": str(path)})
    else:
        say(f"Wrote {path}. Host it with: dure up --agents {shlex.quote(str(folder))}")
