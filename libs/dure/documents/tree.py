"""Parses text into a tree that remembers lines and how each scalar was typed.

The tree is built from a stream of events, so the limits hold before anything is expanded.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Final, Literal
from unicodedata import is_normalized, normalize

import yaml

from dure.documents.hints import json_hint, yaml_hint
from dure.events.limits import EXPANDED_CHARS, NESTING_LEVELS

VALUES_MAX: Final = 1_000_000
_LOADER: Final = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON_TOKEN: Final = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]\n]|[^\s,:{}\[\]"]+')
_PILED_MARKS: Final = re.compile(r"(?<![^\w\x00-\x7f])[^\w\x00-\x7f]{1001}")
_TOO_DEEP: Final = f"Values are nested more than {NESTING_LEVELS} levels deep."
_QUOTE_IT: Final = "Put quotes around text that starts with '{{' or contains ': '."
_LINE_END: Final = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_IN_CURLY_QUOTES: Final = re.compile("“[^“”]*”|‘[^‘’]*’")
_NUMBER_SIGN: Final = re.compile(r" #\d")

Style = Literal["text", "bare", "json"]
"""Of a scalar: quoted, unquoted YAML, or a JSON number or constant."""


class Mistake(Exception):
    def __init__(self, line: int, detail: str, code: str = "bad_syntax") -> None:
        super().__init__(detail)
        self.line, self.code = line, code


@dataclass(slots=True)
class Node:
    """`values`, `chars` and `levels` measure it with its aliases expanded."""

    value: "str | list[Node] | dict[str, tuple[int, Node]]"
    """A mapping keeps the line of each key."""
    line: int
    style: Style = "text"
    values: int = 1
    chars: int = 0
    levels: int = 0


def parse_yaml(text: str) -> Node:
    lines = _LINE_END.split(text)
    try:
        return _Builder("bare").build(_yaml_events(text, lines))
    except yaml.MarkedYAMLError as error:
        # A key that lacks its colon is noticed only at whatever comes next.
        line = _line(error.context_mark if "key" in str(error.context) else error.problem_mark)
        if "nesting depth" in str(error.problem):  # The scanner looks ahead of the builder.
            raise Mistake(line, _TOO_DEEP, "too_deep") from None
        hint = yaml_hint(lines[min(line, len(lines)) - 1])
        raise Mistake(line, f"This is not valid YAML: {error.problem}. {hint}") from None
    except yaml.reader.ReaderError as error:
        line = len(_LINE_END.split(text.partition(chr(error.character))[0]))
        raise Mistake(line, f"Remove the control character U+{error.character:04X}.") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise Mistake(1, f"This is not valid YAML: {str(error).splitlines()[0]}.") from None


def _yaml_events(text: str, lines: list[str]) -> Iterator[tuple[yaml.Event, int]]:
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.ScalarEvent) and event.implicit[0] and event.value:
            _refuse_misleading(event.value, event.end_mark, lines)
        yield event, _line(event.start_mark)


def _refuse_misleading(unquoted: str, end: Any, lines: list[str]) -> None:
    """Valid YAML that seldom means what its author did."""
    if _IN_CURLY_QUOTES.fullmatch(unquoted):
        detail = "Curly quotes do not quote. Use straight ones, or put straight ones around them."
        raise Mistake(_line(end), detail)
    if _NUMBER_SIGN.match(lines[end.line], end.column):
        detail = "'#' starts a comment here. Put quotes around the text, or a space after '#'."
        raise Mistake(_line(end), detail)


def _line(mark: Any) -> int:
    return int(mark.line) + 1


def parse_json(text: str) -> Node:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        detail = f"This is not valid JSON: {error.msg}. {json_hint(text[error.pos :])}"
        raise Mistake(error.lineno, detail.rstrip()) from None
    except RecursionError:
        raise Mistake(1, _TOO_DEEP, "too_deep") from None
    return _Builder("json").build(_json_events(text))


def _json_events(text: str) -> Iterator[tuple[yaml.Event, int]]:
    """Of JSON that is known to be valid. `json` itself reports no lines and no repeated keys."""
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token == "{":
            yield yaml.MappingStartEvent(None, None, True), line
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True), line
        elif token in ("}", "]"):
            yield yaml.CollectionEndEvent(), line
        else:
            bare = token[0] != '"'
            value = token if bare else json.loads(token)
            yield yaml.ScalarEvent(None, None, (bare, False), value), line


class _Builder:
    def __init__(self, unquoted: Style) -> None:
        self._unquoted = unquoted
        self._anchors: dict[str, Node] = {}
        self._roots: list[Node] = []
        self._open: list[tuple[Any, int, list[Node]]] = []
        self._values = self._chars = 0

    def build(self, events: Iterable[tuple[yaml.Event, int]]) -> Node:
        for event, line in events:
            if isinstance(event, yaml.CollectionStartEvent):
                _refuse_tag(event.tag, line)
                self._open.append((event, line, []))
                self._count(Node([], line))
            elif isinstance(event, yaml.CollectionEndEvent):
                start, line, items = self._open.pop()
                self._add(_collection(start, line, items), start.anchor)
            elif isinstance(event, yaml.ScalarEvent):
                self._add(self._count(self._scalar(event, line)), event.anchor)
            elif isinstance(event, yaml.AliasEvent):
                self._add(self._count(self._aliased(event.anchor, line), line), None)
        return self._only_root()

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> Node:
        if event.tag != "tag:yaml.org,2002:str":
            _refuse_tag(event.tag, line)
        style = self._unquoted if event.implicit[0] else "text"
        return Node(_composed(event.value, line), line, style, chars=len(event.value))

    def _aliased(self, anchor: str | None, line: int) -> Node:
        if anchor not in self._anchors:
            raise Mistake(line, f"*{anchor} refers to no finished value marked &{anchor}.")
        return self._anchors[anchor]

    def _count(self, node: Node, line: int | None = None) -> Node:
        self._values += node.values
        self._chars += node.chars
        if len(self._open) + node.levels > NESTING_LEVELS:
            raise Mistake(line or node.line, _TOO_DEEP, "too_deep")
        if self._values > VALUES_MAX or self._chars > EXPANDED_CHARS:
            limits = f"{VALUES_MAX:,} values or {EXPANDED_CHARS:,} characters"
            detail = f"This has more than {limits}, with any aliases filled in."
            raise Mistake(line or node.line, detail, "too_large")
        return node

    def _add(self, node: Node, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = node
        (self._open[-1][2] if self._open else self._roots).append(node)

    def _only_root(self) -> Node:
        roots = [root for root in self._roots if root.value != ""]
        if not roots:
            raise Mistake(1, "It is empty.")
        if len(roots) > 1:
            raise Mistake(roots[1].line, "A second document starts here. Give it its own file.")
        return roots[0]


def _composed(text: str, line: int) -> str:
    if is_normalized("NFC", text):
        return text
    if _PILED_MARKS.search(text):  # Sorting them takes quadratic time.
        raise Mistake(line, "A value has over 1,000 accents or signs in a row.", "too_large")
    return normalize("NFC", text)


def _refuse_tag(tag: str | None, line: int) -> None:
    if tag:
        raise Mistake(line, f"The tag {tag!r} is not supported. Put quotes around text.")


def _collection(start: yaml.Event, line: int, items: list[Node]) -> Node:
    return Node(
        _mapping(items) if isinstance(start, yaml.MappingStartEvent) else items,
        line,
        values=1 + sum(item.values for item in items),
        chars=sum(item.chars for item in items),
        levels=1 + max((item.levels for item in items), default=0),
    )


def _mapping(items: list[Node]) -> dict[str, tuple[int, Node]]:
    own: dict[str, tuple[int, Node]] = {}
    merged: dict[str, tuple[int, Node]] = {}
    for key, item in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key.value, str):
            raise Mistake(key.line, f"A key must be text. {_QUOTE_IT}")
        if key.value in own:
            detail = f"The key {key.value!r} is already on line {own[key.value][0]}. Keep one."
            raise Mistake(key.line, detail, "duplicate_key")
        if key.value != "<<" or key.style != "bare":
            own[key.value] = key.line, item
            continue
        for source in reversed(item.value) if isinstance(item.value, list) else [item]:
            if not isinstance(source.value, dict):
                raise Mistake(key.line, "'<<' merges mappings, and this is not one.")
            merged |= source.value
    return merged | own
