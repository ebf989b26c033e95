"""Decides a message's intent from local signals, and says how sure that is.

Each signal adds to or takes from a score for "stays with what came before". Its sign decides, and
its size says whether a chat model should be asked instead.
"""

import re
from typing import Final, NamedTuple

from dure.classifier import cues
from dure.classifier.smalltalk import Kind, may_be_small_talk, small_talk
from dure.classifier.topic import Topic, compare
from dure.events.stages import ClassifyTask, Intent
from dure.events.values import Question
from dure.runs.answers import fields_of, takes_any_text
from dure.runs.spoken import fold, in_korean
from dure.runs.spoken.consent import yes_or_no

SURE_FROM: Final = 2.5
READ_CHARS: Final = 1_000
"""Of each message. Intent shows at its start; the rest is pasted material."""
_RECENT_TURNS: Final = 6


class Judgement(NamedTuple):
    intent: Intent
    sure: bool
    chat: Kind | None = None


def judge(task: ClassifyTask, familiar: float = 0.0, *, chatty: bool = True) -> Judgement:
    """`familiar` is outside evidence that the subject is the earlier one (> 0) or another (< 0)."""
    text = task.text[:READ_CHARS]
    question = task.questions[-1].question if task.questions else None
    talk = small_talk(text) if chatty and not task.has_files else None
    if talk and not (question and _could_answer(question, fold(text), talk.kind)):
        return Judgement("general_answer", talk.sure, talk.kind)
    earlier = [turn.text[:READ_CHARS] for turn in task.history[-_RECENT_TURNS:]]
    if question:
        topic = compare(text, [*earlier, question.text[:READ_CHARS]])
        score = _answers(question, fold(text), topic) + familiar
        stays: Intent = "parameter_response"
        if question.kind == "approval" and _revises(fold(text), topic):
            return Judgement("continuation_request", sure=True)
    elif any(turn.role == "user" and not small_talk(turn.text) for turn in task.history):
        score = _continues(fold(earlier[-1]), fold(text), compare(text, earlier)) + familiar
        stays = "continuation_request"
    else:
        return Judgement("new_request", sure=True)
    return Judgement(stays if score > 0 else "new_request", abs(score) >= SURE_FROM)


def room_for_small_talk(task: ClassifyTask) -> bool:
    """Not if the message may be a reply in words of the person's own choosing."""
    if task.has_files or not may_be_small_talk(task.text):
        return False
    if not task.questions:
        return True
    said, asked = fold(task.text), fold(task.questions[-1].question.text[:READ_CHARS])
    return not (
        cues.WANTS_WORDS.search(asked) or cues.ACCEPTS.search(said) or cues.DECLINES.search(said)
    )


def asks_by_itself(text: str) -> bool:
    return stands_alone(text) and _is_question(fold(text[:READ_CHARS]))


def takes_no_prose(question: Question) -> bool:
    return not any(map(takes_any_text, fields_of(question)))


def stands_alone(text: str) -> bool:
    """Whether it is a request that names its own subject, and does not lean on earlier turns."""
    said = fold(text[:READ_CHARS])
    leans = (cues.REFERS, cues.REVISES, cues.ALTERNATIVE, cues.ACCEPTS)
    requests = (cues.WANTS, cues.COMMANDS, cues.ASKS)
    return any(cue.search(said) for cue in requests) and not any(cue.search(said) for cue in leans)


def _could_answer(question: Question, said: str, kind: Kind) -> bool:
    asked = fold(question.text[:READ_CHARS])
    if yes_or_no(said) is not None or (cues.WANTS_WORDS.search(asked) and kind != "self"):
        return not cues.ABANDONS.search(said)
    anywhere = kind == "noted" or cues.CONFIRMS.search(asked)
    agrees = cues.ACCEPTS.search if anywhere else cues.ACCEPTS.match
    replies = agrees(said) or cues.DECLINES.search(said)
    return bool(replies) and kind in ("noted", "thanks", "goodbye", "self")


def _revises(said: str, topic: Topic) -> bool:
    """ "No, make it smaller" is neither a yes nor the end of the matter."""
    changes = cues.REVISES.search(said) or cues.ALTERNATIVE.search(said)
    return bool(changes) and not topic.introduced and not cues.ABANDONS.search(said)


def _weigh(*signals: tuple[object, float]) -> float:
    return sum(weight for present, weight in signals if present)


def _answers(question: Question, said: str, topic: Topic) -> float:
    asked = fold(question.text[:READ_CHARS])
    requests = _is_question(said) or cues.COMMANDS.search(said) or cues.WANTS.search(said)
    if cues.ABANDONS.search(said) and (requests or topic.fresh):
        return -4
    if yes_or_no(said) is not None:
        return 4
    detail = cues.WANTS_A_DETAIL.search(asked)
    confirms = cues.CONFIRMS.search(asked) and not detail
    offer = cues.OFFERS.search(asked) and not detail and not confirms
    declines, postpones = cues.DECLINES.search(said), cues.POSTPONES.search(said)
    declined = offer and declines
    if not (requests or "?" in said):
        if declined and (topic.introduced or (postpones and len(topic.fresh) > 1)):
            return -1.5
        doubt = declined or topic.introduced or _lacks_what_is_asked(asked, said)
        return 3 if len(topic.fresh) <= (0 if doubt else 3) or topic.shared else 1.5
    return _reads_as_a_reply(asked, said, topic) + _weigh(
        (topic.introduced, -2),
        (topic.fresh and takes_no_prose(question), -1),
        (not topic.fresh, 1.5),
        (len(topic.fresh) > (0 if declined else len(topic.shared)), -1.25),
        (len(topic.fresh) > 3 + len(topic.shared), -1.25),
        (topic.shared and not declined, 1.25),
        (cues.REFERS.search(said) and not declined, 1.25),
        (requests and cues.SEEKS.search(said) and topic.fresh, -1),
        (confirms, 1.5),
        (declines and not offer, 1 if topic.introduced else 3),
        (declined and (requests or topic.fresh) and not cues.REVISES.search(said), -1.5),
        (offer and requests and postpones, -4),
    )


def _reads_as_a_reply(asked: str, said: str, topic: Topic) -> float:
    """Whether its form suits what was asked, or is that of a request of its own."""
    asks, commands = _is_question(said), cues.COMMANDS.search(said)
    sets_out = cues.SETS_OUT.search(said)
    adds_little = not (topic.introduced or asks) and len(topic.fresh) < 2
    unrelated = not topic.shared and len(topic.fresh) >= (1 if in_korean(said) else 2)
    return _weigh(
        (True, 1.5),
        (asks, -2.5),
        (commands, -1),
        (sets_out and unrelated, -1),
        (cues.OPEN_ENDED.search(said), -1.5),
        (re.match(r"(hi|hey|hello)\b", said), -2),
        (cues.REVISES.search(said), 1),
        (cues.ACCEPTS.match(said), 3),
        (cues.SETTLES_ON.search(said), 2.5),
        (re.match(r"(i'm )?sorry|actually|oops|wait", said) and not asks, 1.5),
        (_lacks_what_is_asked(asked, said), -1.5),
        (_gives_what_is_asked(asked, said) and adds_little, 2),
        (cues.WANTS_A_KIND.search(asked) and not (asks or commands or sets_out), 1),
        (cues.WANTS_WORDS.search(asked) and not asks, 2),
    )


def _is_question(said: str) -> bool:
    """Korean marks a question by its tone alone as often as by a word."""
    sentence = len(said.split()) > 2
    if in_korean(said) and sentence and "?" in said and not cues.COMMANDS.search(said):
        return True
    return bool(cues.ASKS.search(said)) and (sentence or "?" in said)


def _gives_what_is_asked(asked: str, said: str) -> bool:
    return any(wanted.search(asked) and value.search(said) for wanted, value in cues.VALUES)


def _lacks_what_is_asked(asked: str, said: str) -> bool:
    typed = any(wanted.search(asked) for wanted, _ in cues.VALUES)
    return typed and not _gives_what_is_asked(asked, said) and not cues.NUMBERS.search(said)


def _continues(last_reply: str, said: str, topic: Topic) -> float:
    finished = cues.FINISHED.search(last_reply)
    accepts = cues.ACCEPTS.search(said) and not finished
    return _weigh(
        (True, 1),
        (cues.ABANDONS.search(said), -6),
        (cues.ALTERNATIVE.search(said), 3.5),
        (cues.REVISES.search(said), 2.25),
        (cues.REFERS.search(said), 1.25),
        (accepts, 1 if cues.ADDS.search(said) or in_korean(said) else 2.5),
        (cues.DECLINES.search(said) and not finished, 1),
        (not topic.fresh, 1.5),
        (len(said.split()) == 1, 1.5),
        (topic.shared, 1.25),
        (topic.resumed, 1),
        (len(topic.fresh) > 2 * len(topic.shared), -1.25),
        (topic.introduced, -0.5 if in_korean(said) else -1.5),
        (cues.OPEN_ENDED.search(said), -2),
        (topic.fresh and not topic.shared and asks_by_itself(said), -1),
        (cues.ADDS.search(said), -1.5),
        (cues.THANKS.search(said), -2),
        (finished, -1 if cues.REVISES.search(said) else -2.5),
    )
