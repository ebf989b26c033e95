"""Sets aside a message that cannot be read or applied, and tells its sender why."""

import logging
import secrets
import time
from hashlib import sha256

from dure.events.commands import run_id_for
from dure.events.subjects import speaker
from dure.events.work import Verdict
from dure.executor.inbox import Unreadable
from dure.executor.intake import submitter
from dure.executor.sending import Sender
from dure.store.db import Store
from dure.store.tables import dead_letters

log = logging.getLogger(__name__)


async def set_aside(store: Store, sender: Sender, letter: Unreadable) -> None:
    subject = letter.source.message.subject
    row = {
        "id": sha256(subject.encode() + letter.payload).hexdigest()[:16],
        "subject": subject,
        "payload": letter.payload,
        "reason": letter.problem.detail,
        "at": time.time(),
    }
    async with store.write() as connection:
        await connection.execute(store.insert(dead_letters).on_conflict_do_nothing(), row)
    log.warning("Set aside a message on %s as dead letter %s", subject, row["id"])
    said = {key: value for key, value in letter.sender.items() if isinstance(value, str)}
    if subject.split(".")[1] == "submit":
        principal = submitter(subject)
        run_id = run_id_for(principal, said.get("id") or secrets.token_hex())
        sender.reject(principal, run_id, said.get("id"), letter.problem)
    elif "token" in said:
        verdict = Verdict(said["token"], 0, letter.problem.detail)
        sender.verdict(speaker(subject), said.get("worker", ""), verdict)
    await sender.flush()
