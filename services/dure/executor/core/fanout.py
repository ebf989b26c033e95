"""`for_each`: one step for each item of a list, and the list of their outputs."""

from typing import Any

from msgspec.structs import replace

from dure.events import facts as f
from dure.events.base import as_text, encode
from dure.events.errors import Invalid, TooLarge
from dure.events.limits import EXPANDED_CHARS, FOR_EACH_ITEMS, INLINE_BYTES, OUTPUT_BYTES
from dure.events.plans import PlanStep
from dure.events.templates import expand_value
from dure.events.values import FileRef, Result, excerpt
from dure.executor.core import failures
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import StoreValue
from dure.runs import rendering
from dure.runs.state import Step


def review(d: Decision, step: Step) -> None:
    if not (step.failed_children or d.run.stopping):
        _add_items(d, step)
    if step.open_children:
        return
    items = [d.run.steps[name] for name in step.children]
    if failed := [item for item in items if not item.passes]:
        first = next((item for item in failed if item.error), failed[0])
        failures.fail(d, step, f"{first.id} did not succeed: {first.error or 'It was skipped.'}")
    elif len(items) < len(_items(d, step)):
        failures.cancel(d, step, "The run stopped first.")
    else:
        outputs = [rendering.output(d, item) for item in items]
        files = tuple(file for item in items if item.result for file in item.result.files)
        failures.succeed(d, step, _result(d, outputs, files), "its items")


def _items(d: Decision, step: Step) -> list[Any]:
    if step.items is None:
        items = expand_value(step.spec.for_each, rendering.lookup(d, step))
        if not isinstance(items, list | None):
            raise Invalid(f"`for_each` needs a list, but got {excerpt(as_text(items), 80)!r}.")
        if items and len(items) > FOR_EACH_ITEMS:
            raise TooLarge(f"`for_each` has {len(items):,} items; the limit is {FOR_EACH_ITEMS:,}.")
        step.items = items or []
    return step.items


def _item_spec(step: Step, name: str) -> PlanStep:
    return replace(step.spec, id=name, after=(), when=None, for_each=None, promote=False)


def _add_items(d: Decision, step: Step) -> None:
    items, limit = _items(d, step), step.spec.max_parallel
    if len(d.run.steps) + len(items) - len(step.children) > d.settings.steps_max:
        raise TooLarge(f"Its items would take the run past {d.settings.steps_max:,} steps.")
    if not step.children and len(encode(_item_spec(step, ""))) * len(items) > EXPANDED_CHARS:
        raise TooLarge(
            f"Its {len(items):,} items would repeat more than {EXPANDED_CHARS:,} characters of the "
            "step itself. Put the long text in the request or a file, and refer to it."
        )
    while (index := len(step.children)) < len(items) and (not limit or step.open_children < limit):
        name = f"{step.stem}[{index}]"
        spec = _item_spec(step, name)
        d.record(f.StepAdded(name, spec, "item", step.id, str(index), items[index]))


def _result(d: Decision, value: Any, files: tuple[FileRef, ...]) -> Result:
    data = encode(value)
    if len(data) <= INLINE_BYTES:
        return Result(value, files=files)
    if len(data) > OUTPUT_BYTES:
        raise TooLarge(f"Its outputs come to {len(data):,} bytes; the limit is {OUTPUT_BYTES:,}.")
    stored = d.look_up(StoreValue(d.run.principal, d.run.user, data))
    return Result(None, excerpt(as_text(value)), files, stored)
