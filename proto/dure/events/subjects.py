"""The one table of subjects and streams.

Who is speaking is always the subject's last token, which NATS permissions can guard.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Final

OPERATOR: Final = "operator"
LANES: Final = 12
SAFE_TOKEN: Final = re.compile(r"[A-Za-z0-9_-]{1,64}")
"""Namespaces and principals must match it, as subjects have no escaping."""


@lru_cache(maxsize=65_536)
def agent_token(name: str) -> str:
    """An agent's name as one subject token."""
    if SAFE_TOKEN.fullmatch(name):
        return name
    return "=" + sha256(name.encode(errors="replace")).hexdigest()[:24]


def speaker(subject: str) -> str:
    return subject.rpartition(".")[2]


@dataclass(frozen=True, slots=True)
class Subjects:
    """`agent` arguments are tokens: see `agent_token`. Pass `*` for any."""

    namespace: str

    def submit(self, principal: str | None = None) -> str:
        """`Submission`. Durable. Without a principal, the operator speaks."""
        return f"{self.namespace}.submit.{principal}" if principal else f"{self.namespace}.submit"

    def events(self, principal: str, run: str) -> str:
        """`Event`. Not kept: readers fill gaps from the journal."""
        return f"{self.namespace}.events.{principal}.{run}"

    def updates(self, principal: str, run: str) -> str:
        """`RunUpdate`. Not kept."""
        return f"{self.namespace}.updates.{principal}.{run}"

    def results(self, principal: str) -> str:
        """`RunView` of each ended run, at least once. Durable."""
        return f"{self.namespace}.results.{principal}"

    def commands(self, principal: str) -> str:
        """Request and reply: `Command`."""
        return f"{self.namespace}.commands.{principal}"

    def hub(self, principal: str) -> str:
        """Request and reply: `HubCall`."""
        return f"{self.namespace}.hub.{principal}"

    def plan(self, principal: str) -> str:
        """Request and reply: `PlanTask`, answered with a `Proposal`. Nothing runs."""
        return f"{self.namespace}.plan.{principal}"

    def learning(self, principal: str) -> str:
        """Request and reply: what the hub has learned."""
        return f"{self.namespace}.learning.{principal}"

    def files(self, principal: str) -> str:
        """Request and reply: `FileCall`."""
        return f"{self.namespace}.files.{principal}"

    def work(self, agent: str, queue: str, dispatch: str) -> str:
        """`StepRequest`. Durable, one message a subject, so a re-send never multiplies work."""
        return f"{self.namespace}.work.{agent}.{queue}.{dispatch}"

    def receipts(self, lane: int | str, agent: str) -> str:
        """An array of `Receipt`. Durable."""
        return f"{self.namespace}.inbox.{lane}.receipts.{agent}"

    def ticks(self, lane: int | str) -> str:
        """Executors' reminders to themselves, which queue behind waiting receipts."""
        return f"{self.namespace}.inbox.{lane}.ticks"

    def lane(self, lane: int | str) -> str:
        return f"{self.namespace}.inbox.{lane}.>"

    def verdicts(self, agent: str, worker: str) -> str:
        """`Verdict`. Not kept: the worker repeats its receipt."""
        return f"{self.namespace}.verdicts.{agent}.{worker}"

    def announce(self, agent: str) -> str:
        """Request and reply: `Announce`."""
        return f"{self.namespace}.announce.{agent}"

    def agent_files(self, agent: str) -> str:
        """Request and reply: `FileCall` with an attempt."""
        return f"{self.namespace}.agent-files.{agent}"

    def catalog(self) -> str:
        """`CatalogChanged`."""
        return f"{self.namespace}.catalog"

    def executors(self) -> str:
        """Executors' presence, from which they share out the lanes."""
        return f"{self.namespace}.executors"

    def inbox_prefix(self, who: str) -> str:
        """Where one principal or agent gets its replies and deliveries."""
        return f"_INBOX.{self.namespace}.{who}"

    def stream(self, name: str) -> str:
        """`submit`, `inbox`, `work` or `results`."""
        return f"{self.namespace}-{name}"
