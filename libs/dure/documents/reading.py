"""From a file or text to a struct."""

from pathlib import Path
from typing import Final, TypeVar

from msgspec import inspect

from dure.documents.hints import value_hint
from dure.documents.scalars import interpret
from dure.documents.tree import Mistake, Node, parse_json, parse_yaml
from dure.events.errors import Invalid, TooLarge
from dure.events.strict import Misread, Place, convert

T = TypeVar("T")

ENDINGS: Final = frozenset({".yaml", ".yml", ".json"})
"""Compare with `path.suffix.lower()`."""
DOCUMENT_CHARS: Final = 8_000_000


def read_text(path: Path, chars: int = -1) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(chars)
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.", code="unreadable") from None
    except UnicodeError:
        raise Invalid(f"{path} is not UTF-8 text. Save it as UTF-8.", code="unreadable") from None


def read_document(path: Path, kind: type[T]) -> T:
    return parse_document(read_text(path, DOCUMENT_CHARS + 1), kind, str(path))


def parse_document(text: str, kind: type[T], source: str) -> T:
    """`source` names the text in errors. It is JSON if that ends in `.json`, and else YAML."""
    if len(text) > DOCUMENT_CHARS:
        raise TooLarge(f"{source} has more than {DOCUMENT_CHARS:,} characters.")
    parse = parse_json if source.lower().endswith(".json") else parse_yaml
    try:
        root = parse(text.removeprefix("\ufeff"))
    except Mistake as error:
        raise Invalid(f"{source}, line {error.line}: {error}", code=error.code) from None
    try:
        return convert(interpret(root, [inspect.type_info(kind)]), kind)
    except Misread as error:
        line = _line_of(root, error.place)
        detail = f"{source}, line {line}: {error} {value_hint(str(error))}"
        raise Invalid(detail.rstrip(), code=error.code) from None


def _line_of(node: Node, place: Place) -> int:
    line = node.line
    for part in place:
        if isinstance(node.value, dict) and isinstance(part, str) and part in node.value:
            line, node = node.value[part]
        elif isinstance(node.value, list) and isinstance(part, int):
            node = node.value[part]
            line = node.line
    return line
