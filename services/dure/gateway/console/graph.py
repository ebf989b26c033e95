"""Lays a run's steps out from left to right, each to the right of what it waits for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from statistics import fmean
from typing import Final

from dure.events.views import StepView

_LEVELS_MAX: Final = 8
_ROWS_MAX: Final = 12
_NODE_WIDTH: Final = 168
_NODE_HEIGHT: Final = 50
_COLUMN: Final = _NODE_WIDTH + 44
_ROW: Final = _NODE_HEIGHT + 14


@dataclass(frozen=True, slots=True)
class Node:
    step: StepView
    x: int
    y: int


@dataclass(frozen=True, slots=True)
class Edge:
    path: str
    added: bool
    """It leads to a step that the other one added."""


@dataclass(frozen=True, slots=True)
class Graph:
    nodes: list[Node]
    edges: list[Edge]
    width: int
    height: int
    node_width: int = _NODE_WIDTH
    node_height: int = _NODE_HEIGHT


def _sources(step: StepView) -> list[str]:
    return [*step.after, step.parent] if step.parent else [*step.after]


def levels_of(steps: Sequence[StepView]) -> list[list[StepView]]:
    depths = dict.fromkeys((step.id for step in steps), 0)
    sources = {step.id: [s for s in _sources(step) if s in depths] for step in steps}
    for step_id in TopologicalSorter(sources).static_order():
        depths[step_id] = max((depths[source] + 1 for source in sources[step_id]), default=0)
    levels: dict[int, list[StepView]] = defaultdict(list)
    for step in steps:
        levels[depths[step.id]].append(step)
    return [levels[depth] for depth in sorted(levels)]


def draw(levels: Sequence[Sequence[StepView]]) -> Graph | None:
    """None for a run too large to label each step, which is shown as blocks of cells."""
    rows = max(map(len, levels), default=0)
    if len(levels) > _LEVELS_MAX or rows > _ROWS_MAX:
        return None
    nodes: dict[str, Node] = {}

    def pull(step: StepView) -> float:
        """Placing a step level with its sources keeps edges from crossing."""
        return fmean([nodes[s].y for s in _sources(step) if s in nodes] or [0])

    for column, level in enumerate(levels):
        top = (rows - len(level)) * _ROW // 2
        for row, step in enumerate(sorted(level, key=pull)):
            nodes[step.id] = Node(step, column * _COLUMN, top + row * _ROW)
    edges = [
        Edge(_curve(nodes[source], node), source == node.step.parent)
        for node in nodes.values()
        for source in _sources(node.step)
        if source in nodes
    ]
    width = (len(levels) - 1) * _COLUMN + _NODE_WIDTH
    return Graph(list(nodes.values()), edges, width, (rows - 1) * _ROW + _NODE_HEIGHT)


def _curve(source: Node, target: Node) -> str:
    left, middle = source.x + _NODE_WIDTH, _NODE_HEIGHT // 2
    bend = (left + target.x) // 2
    start, end = source.y + middle, target.y + middle
    return f"M{left} {start}C{bend} {start} {bend} {end} {target.x} {end}"
