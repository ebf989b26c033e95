"""The order of the evidence: a question's fields, local signals, then the cards or a model."""

import logging
from typing import Final, NamedTuple

from dure.classifier.asking import ask_model
from dure.classifier.catalog import Catalog
from dure.classifier.plain import plain_answer
from dure.classifier.signals import READ_CHARS, Judgement, judge
from dure.classifier.smalltalk import reply_to
from dure.events.stages import Classification, ClassifyTask
from dure.events.values import Usage
from dure.llm import BadReply, Model

log = logging.getLogger(__name__)

_CARD_WEIGHT: Final = 2.0


class Decision(NamedTuple):
    classification: Classification
    clear: bool
    """It takes no model call, even where there is a model."""
    usage: Usage = Usage()


async def classify(task: ClassifyTask, model: Model | None, catalog: Catalog | None) -> Decision:
    if answer := plain_answer(task):
        return Decision(answer, clear=True)
    judgement, usage = judge(task), Usage()
    if catalog and not judgement.sure:
        judgement = _with_cards(task, judgement, await catalog.matching(task.text[:READ_CHARS]))
    if model and not judgement.sure:
        try:
            classification, usage = await ask_model(model, task)
            return Decision(classification, False, usage)
        except BadReply as error:
            log.warning("Classifying by local signals, as the model's reply is unusable: %s", error)
            usage = error.usage
    reply = None
    if judgement.chat and not (model and judgement.chat == "chat"):
        agents = await catalog.described() if catalog and judgement.chat == "abilities" else ()
        reply = reply_to(judgement.chat, task.text, agents)
    return Decision(Classification(judgement.intent, reply), judgement.sure, usage)


def _with_cards(task: ClassifyTask, judgement: Judgement, agents: list[str]) -> Judgement:
    """A message that fits a card is work: for the agents that were at work, or for others."""
    if not agents:
        return judgement
    if judgement.chat:
        return judge(task, chatty=False)
    if not task.earlier_agents:
        return judgement
    familiar = set(agents) & set(task.earlier_agents)
    return judge(task, _CARD_WEIGHT if familiar else -_CARD_WEIGHT)
