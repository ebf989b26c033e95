"""Sets aside a message that cannot be read or applied, and tells its sender why."""

import logging
import secrets
import time
from hashlib import sha256

from dure.bus import Bus
from dure.events.commands import run_id_for
from dure.events.subjects import SAFE_TOKEN, speaker
from dure.events.work import Verdict
from dure.executor.inbox import Unreadable, submitter
from dure.executor.sending import reject
from dure.store.db import Store
from dure.store.tables import dead_letters

log = logging.getLogger(__name__)


async def set_aside(store: Store, bus: Bus, letter: Unreadable) -> None:
    row = {
        "id": sha256(letter.subject.encode() + letter.payload).hexdigest()[:16],
        "subject": letter.subject,
        "payload": letter.payload,
        "reason": letter.problem.detail,
        "at": time.time(),
    }
    async with store.write() as connection:
        await connection.execute(store.insert(dead_letters).on_conflict_do_nothing(), row)
    log.warning("Set aside a message on %s as dead letter %s", letter.subject, row["id"])
    said = {key: value for key, value in letter.sender.items() if isinstance(value, str)}
    if letter.subject.split(".")[1] == "submit":
        principal = submitter(letter.subject)
        run_id = run_id_for(principal, said.get("id") or secrets.token_hex())
        await reject(bus, principal, run_id, said.get("id"), letter.problem)
    elif "token" in said and SAFE_TOKEN.fullmatch(said.get("worker", "")):
        subject = bus.subjects.verdicts(speaker(letter.subject), said["worker"])
        await bus.publish(subject, Verdict(said["token"], 0, letter.problem.detail))
