"""A user's remembered facts, for `dure memory` and `dure chat`."""

from dataclasses import dataclass
from typing import Final

from dure.cli.gateway import Gateway
from dure.cli.output import one_line, say
from dure.events.errors import Invalid, NotFound
from dure.events.reports import Memory

_PATH: Final = "/v1/memory"


@dataclass(frozen=True)
class Remembered:
    """Each method returns the facts as they then are."""

    gateway: Gateway
    user: str | None

    def recall(self) -> Memory:
        return self.gateway.get(_PATH, Memory, user=self.user)

    def remember(self, text: str) -> Memory:
        if not text.strip():
            raise Invalid("Say what to remember, such as: I prefer prices in won.")
        return self.gateway.post(_PATH, Memory, {"text": text.strip(), "user": self.user})

    def forget(self, typed: str) -> Memory:
        """`typed` is a fact, its number in the list, or a part that only one fact has."""
        facts, typed = self.recall().facts, typed.strip()
        meant = [fact for number, fact in enumerate(facts, 1) if typed in (fact, str(number))]
        if typed and not meant and not typed.isdigit():
            meant = [fact for fact in facts if typed.casefold() in fact.casefold()]
        if not meant:
            raise NotFound(f"No remembered fact matches {typed!r}.")
        if len(meant) > 1:
            raise Invalid(f"{len(meant)} facts match {typed!r}. Type more of the one you mean.")
        return self._delete(meant[0])

    def forget_all(self) -> Memory:
        return self._delete(None)

    def _delete(self, text: str | None) -> Memory:
        return self.gateway.call("DELETE", _PATH, Memory, query={"text": text, "user": self.user})


def print_facts(memory: Memory) -> None:
    lines = [f"{number}. {one_line(fact)}" for number, fact in enumerate(memory.facts, 1)]
    say("\n".join(lines) or "Nothing is remembered.")
