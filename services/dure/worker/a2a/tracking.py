"""The remote task as far as its events and snapshots have told it. No I/O."""

from hashlib import sha256
from typing import Final

from a2a import types as a2a

from dure.a2a import text_of

State = a2a.TaskState
ENDED: Final = (
    State.TASK_STATE_COMPLETED,
    State.TASK_STATE_FAILED,
    State.TASK_STATE_CANCELED,
    State.TASK_STATE_REJECTED,
)
ASKING: Final = (State.TASK_STATE_INPUT_REQUIRED, State.TASK_STATE_AUTH_REQUIRED)


def mark(status: a2a.TaskStatus) -> str:
    """Tells one question from the next, in a snapshot and in an event alike."""
    told = [status.state, status.message.message_id, *(p.text for p in status.message.parts)]
    return sha256(repr(told).encode()).hexdigest()[:16]


def artifacts_text(remote: a2a.Task) -> str:
    """An artifact's parts may be the chunks of one text, so nothing goes between them."""
    return "\n\n".join(filter(None, (text_of(each.parts, "") for each in remote.artifacts)))


class Tracked:
    def __init__(self, task_id: str, context_id: str, answered: str) -> None:
        self.task = a2a.Task(id=task_id, context_id=context_id)
        self.text = ""
        """Of the artifacts, in the order it came."""
        self.answered = answered
        """The mark of the question just answered, which snapshots go on showing for a while."""

    @property
    def stale(self) -> bool:
        return self.task.status.state in ASKING and mark(self.task.status) == self.answered

    @property
    def settled(self) -> bool:
        return self.task.status.state in (*ENDED, *ASKING) and not self.stale

    def take(self, event: a2a.StreamResponse) -> None:
        if event.HasField("task"):
            self.take_snapshot(event.task)
        elif event.HasField("status_update"):
            self._identify(event.status_update.task_id, event.status_update.context_id)
            self.task.status.CopyFrom(event.status_update.status)
            if self.task.status.message.parts:
                self.task.history.append(self.task.status.message)
            self.answered = ""
        elif event.HasField("artifact_update"):
            self._identify(event.artifact_update.task_id, event.artifact_update.context_id)
            self._take_artifact(event.artifact_update)
        elif event.HasField("message"):
            done = a2a.TaskStatus(state=State.TASK_STATE_COMPLETED, message=event.message)
            self.task.status.CopyFrom(done)
        else:
            raise ValueError("it has no task, message or update")

    def take_snapshot(self, task: a2a.Task) -> None:
        self._identify(task.id, task.context_id)
        if task.status.state not in State.values()[1:]:
            raise ValueError("its task has no known state")
        context_id = self.task.context_id
        self.task.CopyFrom(task)
        self.task.context_id, self.text = context_id, artifacts_text(task)
        if not self.stale:
            self.answered = ""

    def _identify(self, task_id: str, context_id: str) -> None:
        if not task_id:
            raise ValueError("its task has no id")
        if self.task.id not in ("", task_id):
            raise ValueError(f"it is about the task {task_id!r}, not {self.task.id!r}")
        self.task.id, self.task.context_id = task_id, self.task.context_id or context_id

    def _take_artifact(self, update: a2a.TaskArtifactUpdateEvent) -> None:
        for artifact in self.task.artifacts:
            if artifact.artifact_id == update.artifact.artifact_id:
                if update.append:
                    artifact.parts.extend(update.artifact.parts)
                    self.text += text_of(update.artifact.parts, "")
                else:
                    artifact.CopyFrom(update.artifact)
                    self.text = artifacts_text(self.task)
                return
        self.task.artifacts.append(update.artifact)
        self.text = "\n\n".join(filter(None, [self.text, text_of(update.artifact.parts, "")]))
