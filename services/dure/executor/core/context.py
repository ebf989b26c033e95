"""Chooses what a step is shown of the run: earlier results and files."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from itertools import chain
from typing import Final
from unicodedata import normalize

from dure.events.cards import Card
from dure.events.templates import references
from dure.events.values import FileRef
from dure.events.work import StepResult
from dure.runs import rendering
from dure.runs.state import Run, Step

_LEVELS_BEFORE: Final = 5
_SUMMARIES_MAX: Final = 32


def whole(step: Step) -> StepResult:
    if step.as_dependency and step.as_dependency.status == step.status:
        return step.as_dependency
    result = step.result if step.finished else None
    step.as_dependency = StepResult(
        step.id,
        step.owner or step.agent,
        step.status,
        step.spec.title,
        result.output if result else None,
        result.summary if result else None,
        result.stored if result else None,
        result.files if result else (),
        step.error,
    )
    return step.as_dependency


def brief(step: Step, distance: int = 1) -> StepResult:
    return StepResult(
        step.id,
        step.owner or step.agent,
        step.status,
        step.spec.title,
        summary=rendering.summary(step) if step.result else None,
        error=step.error,
        distance=distance,
    )


def dependencies(run: Run, step: Step) -> tuple[str, ...]:
    step = rendering.origin(run, step)
    if step.role == "item" and step.parent:
        step = run.steps[step.parent]
    return step.spec.after or ()


def _listed_in(run: Run, step: Step) -> Collection[str]:
    """The steps that an item's list came from. Each item would else carry all the others."""
    step = rendering.origin(run, step)
    source = run.steps[step.parent].spec.for_each if step.role == "item" and step.parent else None
    return [reference[0] for reference in references(source)] if isinstance(source, str) else ()


def results(run: Run, step: Step) -> tuple[StepResult, ...]:
    """Direct dependencies, then the nearest of the levels before them."""
    direct = dependencies(run, step)
    if not direct or step.spec.context == "none":
        return ()
    level = [run.steps[name] for name in direct]
    abridged = set(direct) if step.spec.context == "summary" else _listed_in(run, step)
    shown = [brief(other) if other.id in abridged else whole(other) for other in level]
    seen, room = set(direct), _SUMMARIES_MAX
    for distance in range(2, _LEVELS_BEFORE + 2):
        before = []
        for name in chain.from_iterable([other.spec.after or () for other in level]):
            if name not in seen:
                seen.add(name)
                before.append(run.steps[name])
                if len(before) == room:
                    break
        shown += [brief(other, distance) for other in before]
        level, room = before, room - len(before)
        if not (level and room):
            break
    return tuple(shown)


def files(run: Run, step: Step, card: Card | None) -> tuple[FileRef, ...]:
    """Those the step names, or else those its agent accepts among the ones at hand."""
    if not run.has_files:
        return ()
    source = rendering.origin(run, step)
    if source.role == "delegate" and source.parent:
        at_hand = list(files(run, run.steps[source.parent], None))
    else:
        at_hand = list(run.files)
    for name in dependencies(run, step):
        result = run.steps[name].result
        at_hand += result.files if result else ()
    if step.spec.files is not None:
        wanted = [file for file in at_hand if matches(file.name, step.spec.files)]
    else:
        accepts = card.accepts if card else ("*/*",)
        wanted = [file for file in at_hand if matches(file.media_type.partition(";")[0], accepts)]
    return tuple(dict.fromkeys(wanted))


def matches(name: str, globs: tuple[str, ...]) -> bool:
    name = normalize("NFC", name).casefold()
    patterns = (normalize("NFC", glob).casefold() for glob in globs)
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)
