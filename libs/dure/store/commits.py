"""What one decision changes in the store."""

from typing import Final

from dure.events import facts as f
from dure.events.base import encode
from dure.runs.state import Run
from dure.store import rows

_SIDE_FACTS: Final = frozenset(
    {
        f.KeysWanted,
        f.KeysGranted,
        f.KeysReleased,
        f.ScopeAdvanced,
        f.MemoryChanged,
        f.QuestionAnswered,
    }
)


class Change:
    """One run's part of a commit."""

    __slots__ = ("due_at", "encoded", "facts", "files", "guessed", "plain", "run", "seen", "steps")

    def __init__(
        self, run: Run, facts: list[f.Fact], due_at: float | None, *, guessed: bool = False
    ) -> None:
        """`guessed`: a new run was decided as if its user had no remembered facts, and loses if
        there are any."""
        self.run, self.facts, self.due_at, self.guessed = run, facts, due_at, guessed
        self.seen = run.seq - len(facts)
        self.encoded = [encode(fact) for fact in facts]
        self.steps = [rows.step_row(run, run.steps[name]) for name in run.touched]
        run.touched.clear()
        may_have_files = run.has_files or run.has_stored
        self.files = list(rows.file_rows(run, facts)) if may_have_files else []
        self.plain = not self.files and _SIDE_FACTS.isdisjoint(map(type, facts))
        """It changes only `runs`, `journal` and `steps`."""

    @property
    def journal_entry(self) -> bytes | None:
        return b"[%b]" % b",".join(self.encoded) if self.facts else None
