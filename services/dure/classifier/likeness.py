"""What a sentence model adds to word matching: paraphrases of small talk, and of the topic."""

import asyncio
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, Self

from dure.classifier.smalltalk import Kind
from dure.events.errors import Unavailable
from dure.settings import Settings

if TYPE_CHECKING:
    from dure.search.embedder import Embedder, Vectors

log = logging.getLogger(__name__)

_EXAMPLES: Final[dict[Kind, str]] = {
    "greeting": "Hello there.|Good to see you again.|Hey, is anyone there?|I came to say hi.",
    "wellbeing": "How are you doing?|How has your day been?|I hope all is well with you."
    "|What have you been up to?|Are you feeling all right?",
    "thanks": "Thank you so much.|I appreciate what you did.|You were a great help."
    "|I owe you one.|Nicely done.|I'm pleased with your answer.|You are very kind.|Merci, gracias.",
    "goodbye": "Goodbye.|I have to leave now.|Speak to you later.|Have a good day."
    "|I enjoyed our chat.|It was a pleasure talking with you.|I'd better get going.|Take it easy."
    "|I need nothing more.|We are finished.",
    "abilities": "What can you help me with?|Which questions may I ask you?"
    "|What are you capable of?|What subjects do you know about?|Which tasks can you handle?"
    "|What commands do you understand?|What sort of questions are allowed?",
    "self": "What is your name?|What should I call you?|How old are you?|When were you born?"
    "|Where do you come from?|Where is your home?|Who created you?|Which company built you?"
    "|Who do you work for?|Who is your boss?|Are you a robot or a human?|Is this a real person?"
    "|What are your hobbies?|What do you do for fun?|Do you have pets?|What animals do you like?"
    "|Do you have a family?|Do you have feelings?|What is your favourite thing?|Introduce yourself."
    "|Which country are you from?|Do you work for somebody?|Who gives you orders?"
    "|Who programmed this AI?|How old is this AI?|Am I talking to a human or a computer?",
    "chat": "What is the meaning of life?|Why do we exist?|What is the point of it all?"
    "|Does existence have a purpose?|I feel bored.",
}
_SMALL_TALK: Final = [(kind, text) for kind in _EXAMPLES for text in _EXAMPLES[kind].split("|")]
_READABLE_SHARE: Final = 0.9


class Likeness:
    """Loads the model on first use. Without one, or for a script it lacks, it finds nothing."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loading: asyncio.Task[tuple[Embedder, Vectors] | None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._loading and not self._loading.cancel() and (loaded := self._loading.result()):
            await loaded[0].aclose()

    async def small_talk(self, text: str, principal: str) -> tuple[Kind, float] | None:
        """The nearest kind of small talk, and its cosine."""
        if not (found := await self._embed([text], principal)):
            return None
        cosines = found[1] @ found[0][0]
        return _SMALL_TALK[int(cosines.argmax())][0], float(cosines.max())

    async def to_any(self, text: str, others: Sequence[str], principal: str) -> float | None:
        """The cosine of the text and the nearest of the others."""
        found = await self._embed([text, *others], principal) if others else None
        return float((found[0][1:] @ found[0][0]).max()) if found else None

    async def _embed(
        self, texts: Sequence[str], principal: str
    ) -> "tuple[Vectors, Vectors] | None":
        """The vectors of the texts, and those of the examples."""
        self._loading = self._loading or asyncio.create_task(self._load())
        loaded = await asyncio.shield(self._loading)
        if not loaded or loaded[0].reads(texts[0]) < _READABLE_SHARE:
            return None
        try:
            return await loaded[0].embed(texts, principal), loaded[1]
        except Unavailable as error:
            log.warning("Classifying by words alone: %s", error)
            return None

    async def _load(self) -> "tuple[Embedder, Vectors] | None":
        from dure.search.embedder import load_embedder  # NumPy is slow to import.

        try:
            embedder = await load_embedder(self._settings)
            return embedder, await embedder.embed([text for _, text in _SMALL_TALK])
        except Unavailable as error:
            log.info("Classifying by words alone: %s", error)
            return None
