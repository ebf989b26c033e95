"""Acceptance checks: `done` becomes `verified` only on evidence from someone else."""

from typing import Any

import msgspec

from dure.events import facts as f
from dure.events.cards import CHECKER
from dure.events.plans import PlanStep
from dure.events.stages import Finding
from dure.executor.core import failures
from dure.executor.core.decision import Decision
from dure.runs import rendering
from dure.runs.state import Step


def review(d: Decision, step: Step) -> None:
    check = step.check
    assert check
    judges = {
        "check": CHECKER if check.schema is not None or check.pattern or check.file else None,
        "verify": check.verifier,
    }
    evidence = []
    for label, agent in judges.items():
        if agent is None:
            continue
        name = f"{step.stem}#{label}{step.attempt}"
        if (judge := d.run.steps.get(name)) is None:
            d.record(f.StepAdded(name, PlanStep(name, agent, input="", after=()), "check", step.id))
            return
        if not judge.finished:
            return
        if step.resolved and judge.finished_seq < step.resolved.seq:
            d.record(f.StepRetried(name, "An operator gave the result to check.", "again"))
            return
        if not judge.passes:
            failures.fail(d, step, f"It could not be checked: {judge.error}", replace=False)
            return
        finding = _finding(rendering.output(d, judge))
        if not (finding.passed and finding.evidence.strip()):
            _send_back(d, step, agent, finding)
            return
        evidence.append(finding.evidence)
    d.record(f.StepVerified(step.id, "\n".join(evidence)))
    if step.spec.promote:
        failures.promote(d, step)


def _finding(output: Any) -> Finding:
    try:
        if isinstance(output, str):
            return msgspec.json.decode(output, type=Finding)
        return msgspec.convert(output, Finding)
    except msgspec.DecodeError as error:
        return Finding(False, f'The verifier must answer {{"passed": …, "evidence": …}}: {error}')


def _send_back(d: Decision, step: Step, judge: str, finding: Finding) -> None:
    assert step.check
    reason = finding.evidence or "The check failed."
    if finding.passed:
        reason = f"{judge!r} passed it without evidence."
        d.record(f.Refused(step.id, "no_evidence", reason))
    if step.retries.count("check") < step.check.retries:
        d.record(f.StepRetried(step.id, reason, "check"))
    else:
        failures.fail(d, step, f"Its result did not pass the check: {reason}")
