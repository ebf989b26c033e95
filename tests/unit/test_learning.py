"""What a journal teaches, and how that moves a ranking."""

from random import Random

import numpy as np
import pytest

from dure.events import facts as f
from dure.events.cards import Card
from dure.events.commands import Submission
from dure.events.hub import SearchAgents
from dure.events.plans import PlanStep
from dure.events.values import Result
from dure.hub.learning.advice import Adviser, Past
from dure.hub.learning.lessons import Lesson, lessons
from dure.hub.learning.weights import ALPHA, PRIOR, capability, learn
from dure.search.index import Index
from dure.store.learning import Memory
from tests.support.hub import names

TRIED = [f.StepRequested("s", "a", 1), f.StepAcknowledged("s", "w", "t", 0)]
DONE = f.StepDone("s", Result("sunny"))
BAD, GOOD = f.FeedbackGiven(False), f.FeedbackGiven(True)


def taught(*facts, step=None):
    accepted = f.RunAccepted("p", Submission("Oslo weather"), 0, "")
    return lessons([accepted, f.PlanAdopted((step or PlanStep("s", "a"),)), *facts])


@pytest.mark.parametrize(
    ("facts", "outcomes"),
    [
        ([*TRIED, DONE], [True]),
        ([*TRIED, f.StepRetried("s", "", "failure"), *TRIED, DONE], [False, True]),
        ([*TRIED, DONE, f.StepRetried("s", "", "check"), *TRIED, DONE], [False, True]),
        ([*TRIED, DONE, f.StepFailed("s", "its check failed")], [False]),
        ([*TRIED, DONE, f.StepRetried("s", "", "again"), *TRIED, DONE], [True, True]),
        ([*TRIED, f.StepRetried("s", "", "timeout"), *TRIED, DONE], [True]),
        ([*TRIED, f.StepRetried("s", "", "later"), *TRIED, DONE], [True]),
        ([*TRIED, f.StepSkipped("s", "", error="broke")], [False]),
        ([*TRIED, f.StepCanceled("s", "")], []),
        ([TRIED[0], f.StepFailed("s", "no worker came")], []),
        ([*TRIED, f.StepBlocked("s", "successor", reason="broke"), DONE], [False]),
        ([*TRIED, f.StepBlocked("s", "successor"), f.StepFailed("s", "")], []),
        ([*TRIED, f.StepBlocked("s", "person"), f.StepFailed("s", "nobody answered")], []),
        ([*TRIED, DONE, BAD, BAD, GOOD], [True, False, True]),
        ([*TRIED, DONE, f.FeedbackGiven(False, "other")], [True]),
    ],
)
def test_outcomes(facts, outcomes):
    assert [lesson.succeeded for lesson in taught(*facts)] == outcomes


@pytest.mark.parametrize(
    ("step", "task"),
    [
        (PlanStep("s", "a"), "Oslo weather"),
        (PlanStep("s", "a", input="Sum up {{news.output}}"), "Sum up"),
        (PlanStep("s", "a", "Write it", "{{news.output}}"), "Write it"),
    ],
)
def test_the_task_leaves_out_pasted_results(step, task):
    (lesson,) = taught(*TRIED, DONE, step=step)
    assert (lesson.task, lesson.output) == (task, "sunny")


def test_an_outcome_moves_the_record_the_edge_and_the_capability():
    east, north = np.eye(2, dtype=np.float32)
    weights = learn({}, Lesson("s", "a", "boss", "", True), east, "m")
    weights = learn(weights, Lesson("s", "a", "boss", "", False), north, "m")
    expected = pytest.approx(ALPHA * (ALPHA * PRIOR + 1 - ALPHA))
    assert weights["", "a"].weight == weights["boss", "a"].weight == expected
    assert np.sign(capability(weights["", "a"], "m")).tolist() == [1, -1]
    assert capability(weights["", "a"], "another model") is None


class World:
    def __init__(self, *cards, seed=0):
        self.index, self.weights, self.memories, self.random = Index(), {}, [], Random(seed)
        for card in cards:
            self.index.put(card)

    async def search(self, text, sender=None):
        adviser = Adviser(self.weights, Past(self.memories), None, sender, self.random)
        return await self.index.search(SearchAgents(text), advice=adviser)

    def record(self, agent, succeeded, sender=None):
        self.weights |= learn(self.weights, Lesson("s", agent, sender, "", succeeded), None, None)

    async def route(self, runs, rates, sender=None):
        chosen = []
        for _ in range(runs):
            for name in names(await self.search("weather", sender))[:1]:
                self.record(name, self.random.random() < rates[name], sender)
                chosen.append(name)
        return chosen


def twins(*named):
    return [Card(name, "Gives the weather forecast.") for name in named]


async def test_with_no_history_the_ranking_is_plain_search():
    world = World(*twins("a", "b"), Card("c", "Reports weather warnings."))
    world.record("unrelated", False)
    plain = await world.index.search(SearchAgents("weather"))
    assert [await world.search("weather") for _ in range(100)] == [plain] * 100


@pytest.mark.parametrize("seed", range(10))
async def test_traffic_goes_to_the_best_twin_and_follows_a_swap(seed):
    world = World(*twins("a", "b", "c"), seed=seed)
    rates = {"a": 0.1, "b": 0.5, "c": 0.9}
    assert (await world.route(200, rates))[100:].count("c") >= 80
    rates |= {"a": 0.9, "c": 0.1}
    assert (await world.route(200, rates))[100:].count("a") >= 80


async def test_a_failing_edge_is_pruned_probed_and_returns_once_mended():
    world = World(*twins("a"))
    await world.route(20, {"a": 0}, "boss")
    assert 0 < len(await world.route(200, {"a": 0}, "boss")) < 50
    assert names(await world.search("weather", "another")) == ["a"]
    await world.route(200, {"a": 1}, "boss")
    assert len(await world.route(20, {"a": 1}, "boss")) == 20


async def test_a_like_task_steers_routing_and_becomes_an_example():
    world = World(Card("a", "Writes a report."), Card("b", "Writes a sales report, in tables."))
    task = "write the monthly report"
    assert names(await world.search(task))[0] == "a"
    world.memories = [
        Memory("1", "s", "p", "", "a", task, "wrong", False, None, None, 0),
        Memory("2", "s", "p", "", "b", task, "right", True, None, None, 0),
        Memory("3", "s", "p", "", "b", "count the sheep", "9", True, None, None, 0),
    ]
    hits = (await world.search(task)).hits
    assert [(hit.card.name, [it.output for it in hit.examples]) for hit in hits] == [
        ("b", ["right"]),
        ("a", []),
    ]
