"""The `dure-finalizer` agent: one answer from a run's results."""

from typing import Final

import msgspec

from dure.events.stages import FinalizeTask
from dure.finalizer.report import paragraphs, report, shortfalls
from dure.finalizer.wording import Wording, wording_for
from dure.llm import BadReply, Model, ModelBusy, ModelError, system, user
from dure.sdk import Task
from dure.sdk.prompt import build_prompt, without_echo
from dure.settings import Settings

_MERGE: Final = (
    "Several agents have worked on the user's task. Write the one answer that the user reads, in "
    "the language of the task. Start with the conclusion. Use only what the results say, and keep "
    "their figures, names and links exact. Say each thing once. Where results disagree, say so "
    "and give both. Do not fill in for work that failed: a list of it is added after your answer."
)
_GENERAL: Final = (
    "You are Dure, an assistant that gets work done through agents. No agent is working on this "
    "message. Answer it briefly from general knowledge, in its language. You have no tools and no "
    "live data, so never claim to have done or looked up anything."
)


class Finalizer:
    def __init__(self, model: Model | None, settings: Settings) -> None:
        self._model = model
        self._settings = settings

    async def answer(self, task: Task) -> str:
        stage = msgspec.convert(task.data, FinalizeTask)
        wording = wording_for(stage.text)
        worked = task.results or stage.failures or stage.stopped
        body = await (self._merged if worked else self._general)(task, stage, wording)
        # A replanning that found no agent explains the failures that it could not route around.
        ending = paragraphs(shortfalls(stage, wording), stage.no_agent if worked else None)
        return body + _written(task, ending and f"\n\n{ending}")

    async def _merged(self, task: Task, stage: FinalizeTask, wording: Wording) -> str:
        results = task.step.results
        if self._model is None or len(results) < 2:
            return _written(task, report(results, wording) or wording.nothing)
        try:
            return await self._composed(self._model, _MERGE, task, stage, wording)
        except ModelError as error:
            if isinstance(error, ModelBusy) and task.step.attempt < self._settings.attempts:
                raise
            # Finished work is still handed over, with the reason in plain sight.
            task.count(error.usage)
            notice = wording.unmerged.format(error)
            return _written(task, paragraphs(notice, report(results, wording)))

    async def _general(self, task: Task, stage: FinalizeTask, wording: Wording) -> str:
        if self._model is None:
            refusal = stage.no_agent and paragraphs(wording.no_agent, stage.no_agent)
            return _written(task, refusal or wording.small_talk)
        notice = _written(task, f"{wording.general}\n\n" if stage.no_agent else "")
        return notice + await self._composed(self._model, _GENERAL, task, stage, wording)

    async def _composed(
        self, model: Model, instructions: str, task: Task, stage: FinalizeTask, wording: Wording
    ) -> str:
        request = msgspec.structs.replace(
            task.step,
            input=stage.text,
            request=stage.text,
            history=stage.history,
            results=(*task.step.results, *stage.failures),
        )
        prompt = build_prompt(request, self._settings.context_tokens)
        reply = await model.chat([system(instructions), user(prompt)], on_text=task.write)
        task.count(reply.usage)
        if not (text := without_echo(reply.text)).strip():
            raise BadReply(f"The model {model.name!r} only repeated its prompt.")
        return text + _written(task, f"\n\n{wording.cut_off}" if reply.truncated else "")


def _written(task: Task, text: str) -> str:
    if text:
        task.write(text)
    return text
