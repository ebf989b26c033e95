"""An agent written as data: the fields of its card, and one block that says what it is."""

from pathlib import Path
from typing import Annotated, Any, Final, Literal
from unicodedata import normalize

from msgspec import Meta
from msgspec.structs import asdict, replace

from dure.documents import read_document
from dure.events.base import Document
from dure.events.cards import ALL_SHOWN, Card, Link, Shown, Skill
from dure.events.commands import Name
from dure.events.errors import Invalid
from dure.events.plans import Count, Seconds
from dure.worker.a2a.cards import RemoteCard, parse_card
from dure.worker.a2a.spec import A2ASpec
from dure.worker.command.spec import CommandSpec
from dure.worker.llm.spec import LlmSpec

Kind = Literal["llm", "command", "a2a"]
KINDS: Final[tuple[Kind, ...]] = ("llm", "command", "a2a")

_CARD_KEYS: Final = frozenset(
    {"url", "supportedInterfaces", "protocolVersion", "capabilities", "defaultInputModes"}
)
_SHOWN_TO_REMOTES: Final[tuple[Shown, ...]] = ("request", "results", "parameters", "history")


class Definition(Document, frozen=True):
    """With `a2a`, the fields that are given overlay the remote card."""

    name: Name | None = None
    description: str | None = None
    skills: tuple[Skill, ...] | None = None
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    version: str | int = "1"
    compatible: tuple[str | int, ...] = ()

    consumes: tuple[str, ...] = ()
    produces: tuple[str, ...] = ()
    accepts: tuple[str, ...] | None = None
    shown: tuple[Shown, ...] | None = None

    repeatable: bool = False
    approval: bool = False
    concurrency: Count | None = None
    attempts: Annotated[int, Meta(ge=1, le=100)] | None = None
    timeout_s: Seconds | None = None
    callers: tuple[str, ...] | None = None

    team: str | None = None
    leads: bool = False
    links: tuple[str | Link, ...] = ()
    level: int = 0

    llm: LlmSpec | None = None
    command: CommandSpec | None = None
    a2a: A2ASpec | None = None

    def __post_init__(self) -> None:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError("Give the agent exactly one of `llm`, `command` and `a2a`")

    @property
    def kind(self) -> Kind:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def remote(self) -> RemoteCard | None:
        """The A2A card that came with the definition."""
        if self.a2a is None or self.a2a.card is None:
            return None
        return parse_card(self.a2a.card, self.a2a.endpoint)

    def card(self, remote: RemoteCard | None = None) -> Card:
        """`remote` is a newer A2A card than the definition's own."""
        fields: dict[str, Any] = {"shown": _SHOWN_TO_REMOTES if self.a2a else ALL_SHOWN}
        if remote := remote or self.remote:
            fields |= {name: getattr(remote, name) for name in ("description", "skills", "accepts")}
        fields |= {k: v for k, v in asdict(self).items() if v is not None and k not in KINDS}
        fields["links"] = tuple(Link(to) if isinstance(to, str) else to for to in self.links)
        fields["version"] = str(self.version)
        fields["compatible"] = tuple(map(str, self.compatible))
        return Card(kind=self.kind, **fields)

    def named(self, default: str) -> "Definition":
        remote = self.remote
        name = self.name or (remote.name if remote else default)
        return replace(self, name=" ".join(normalize("NFC", name).split()))


def describes_agent(document: object) -> bool:
    """False for the plans and data files that may lie beside agents."""
    marks = {*KINDS, *_CARD_KEYS, "skills", "description"}
    return isinstance(document, dict) and not marks.isdisjoint(document)


def card_file(document: object, path: Path) -> Path | None:
    """The file that a definition takes its A2A card from."""
    spec = document.get("a2a") if isinstance(document, dict) else None
    card = spec.get("card") if isinstance(spec, dict) else None
    return (path.parent / Path(card).expanduser()).resolve() if isinstance(card, str) else None


def read_definition(path: Path) -> Definition:
    """Reads a definition or an A2A card. What it returns has a name and needs no other file."""
    document = read_document(path, dict[str, Any])
    is_card = path.suffix.lower() == ".json" or not _CARD_KEYS.isdisjoint(document)
    source = card_file(document, path)
    if is_card and document.keys().isdisjoint(KINDS):
        definition = Definition(a2a=A2ASpec(card=document))
    else:
        definition = read_document(path, Definition)
    if source and definition.a2a:
        card = read_document(source, dict[str, Any])
        definition = replace(definition, a2a=replace(definition.a2a, card=card))
    try:
        return definition.named(path.stem)
    except Invalid as error:
        raise Invalid(f"{source or path}: {error}", code=error.code) from None
