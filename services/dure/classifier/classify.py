"""The order of the evidence: a question's fields, local signals, then the cards or a model."""

import logging
from dataclasses import dataclass
from typing import Final, NamedTuple

from dure.classifier.asking import ask_model
from dure.classifier.catalog import Catalog
from dure.classifier.likeness import Likeness
from dure.classifier.plain import plain_answer
from dure.classifier.signals import (
    READ_CHARS,
    Judgement,
    asks_by_itself,
    judge,
    room_for_small_talk,
    stands_alone,
    takes_no_prose,
)
from dure.classifier.smalltalk import addresses_dure, reply_to
from dure.events.stages import Classification, ClassifyTask
from dure.events.subjects import OPERATOR
from dure.events.values import Usage
from dure.llm import BadReply, Model

log = logging.getLogger(__name__)

_CARD_WEIGHT: Final = 2.0
_SMALL_TALK_COSINE: Final = 0.66
_PERSONAL_COSINE: Final = 0.49
"""Speaking of "you" is half the evidence."""
_DOUBT_COSINE: Final = 0.15
_SAME_TOPIC_COSINE: Final = 0.28
_COSINE_WEIGHT: Final = 8.0
_TURNS_COMPARED: Final = 6


class Decision(NamedTuple):
    classification: Classification
    clear: bool
    """It takes no model call, even where there is a model."""
    usage: Usage = Usage()


@dataclass(frozen=True)
class Classifier:
    likeness: Likeness
    model: Model | None = None
    principal: str = OPERATOR

    async def classify(self, task: ClassifyTask, catalog: Catalog | None = None) -> Decision:
        if answer := plain_answer(task):
            return Decision(answer, clear=True)
        judgement = await self._paraphrased(task, judge(task))
        familiar, usage = 0.0, Usage()
        if catalog and _is_aside(task, judgement) and await catalog.matching(task.text):
            judgement = Judgement("new_request", sure=True)
        elif catalog and not judgement.sure and (agents := await catalog.matching(task.text)):
            familiar = _familiarity(task, agents)
            judgement = judge(task, familiar, chatty=False)
        clear = judgement.sure
        if self.model and not clear:
            try:
                classification, usage = await ask_model(self.model, task)
                return Decision(classification, clear, usage)
            except BadReply as error:
                log.warning("Classifying without the model, whose reply is unusable: %s", error)
                usage = error.usage
        if not clear and not judgement.chat and stands_alone(task.text):
            judgement = judge(task, familiar + await self._nearness(task), chatty=False)
        reply = await self._reply(task, judgement, catalog)
        return Decision(Classification(judgement.intent, reply), clear, usage)

    async def _paraphrased(self, task: ClassifyTask, judgement: Judgement) -> Judgement:
        """Small talk in words that no list has."""
        personal = addresses_dure(task.text)
        answers = judgement.intent == "parameter_response" and not personal
        stays = judgement.sure and (answers or judgement.intent == "continuation_request")
        if stays or judgement.chat or not room_for_small_talk(task):
            return judgement
        if not (nearest := await self.likeness.small_talk(task.text, self.principal)):
            return judgement
        margin = nearest[1] - (_PERSONAL_COSINE if personal else _SMALL_TALK_COSINE)
        if margin >= 0:
            return Judgement("general_answer", sure=False, chat=nearest[0])
        doubt = margin > -_DOUBT_COSINE or (personal and judgement.intent == "new_request")
        return judgement._replace(sure=False) if doubt else judgement

    async def _nearness(self, task: ClassifyTask) -> float:
        """Above zero if the message is near the earlier topic, below if it is far from it."""
        earlier = [turn.text[:READ_CHARS] for turn in task.history[-_TURNS_COMPARED:]]
        cosine = await self.likeness.to_any(task.text[:READ_CHARS], earlier, self.principal)
        return 0.0 if cosine is None else (cosine - _SAME_TOPIC_COSINE) * _COSINE_WEIGHT

    async def _reply(
        self, task: ClassifyTask, judgement: Judgement, catalog: Catalog | None
    ) -> str | None:
        """None leaves it to the finalizer, which is better at musing where it has a model."""
        if not judgement.chat or (self.model and judgement.chat == "chat"):
            return None
        agents = await catalog.described() if catalog and judgement.chat == "abilities" else ()
        return reply_to(judgement.chat, task.text, agents)


def _is_aside(task: ClassifyTask, judgement: Judgement) -> bool:
    """A whole question after a team's work is for one agent, and revises nothing."""
    goes_on = judgement.intent == "continuation_request" and len(task.earlier_agents) > 1
    return goes_on and asks_by_itself(task.text)


def _familiarity(task: ClassifyTask, agents: list[str]) -> float:
    """A message that fits a card is work: for the agents that were at work, or for others."""
    if task.questions and takes_no_prose(task.questions[-1].question):
        return -_CARD_WEIGHT
    if not task.earlier_agents:
        return 0.0
    return _CARD_WEIGHT if set(agents) & set(task.earlier_agents) else -_CARD_WEIGHT
