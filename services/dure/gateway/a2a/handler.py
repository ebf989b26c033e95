"""The A2A operations. Nothing is kept here, so any replica serves any task."""

import logging
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, Final, NoReturn

from a2a import types as a2a
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.utils import errors
from a2a.utils.task import validate_history_length, validate_page_size
from msgspec.structs import replace

from dure.events.commands import Cancel
from dure.events.errors import Conflict, DureError, NotFound
from dure.events.hub import Agents, ListAgents
from dure.events.reports import RunFilter
from dure.events.strict import convert
from dure.events.views import RunStatus, RunView
from dure.gateway.a2a.card import agent_card
from dure.gateway.a2a.requests import answer_of, submission_of
from dure.gateway.a2a.tasks import State, Tasks, said
from dure.gateway.a2a.updates import Updates, interrupted, settle

log = logging.getLogger(__name__)

_PAGE: Final = 50
_LISTED: Final = {
    State.TASK_STATE_UNSPECIFIED: None,
    State.TASK_STATE_SUBMITTED: RunStatus.PLANNING,
    State.TASK_STATE_WORKING: RunStatus.RUNNING,
    State.TASK_STATE_INPUT_REQUIRED: RunStatus.BLOCKED,
    State.TASK_STATE_AUTH_REQUIRED: RunStatus.BLOCKED,
    State.TASK_STATE_COMPLETED: RunStatus.COMPLETED,
    State.TASK_STATE_FAILED: RunStatus.FAILED,
    State.TASK_STATE_CANCELED: RunStatus.CANCELED,
}


@contextmanager
def _as_a2a(conflict: type[errors.A2AError] = errors.UnsupportedOperationError) -> Iterator[None]:
    try:
        yield
    except errors.A2AError:
        raise
    except Conflict as error:
        raise conflict(str(error), {"code": error.code}) from None
    except DureError as error:
        passing = error.status in (429, 503)
        kind = errors.InternalError if passing else errors.InvalidParamsError
        raise kind(str(error), {"code": error.code}) from None
    except Exception:
        # The SDK would send the exception's text, which may quote SQL.
        log.exception("An A2A call failed")
        raise errors.InternalError("The gateway failed on this call. Its log says why.") from None


def _tasks(context: ServerCallContext) -> Tasks:
    tasks: Tasks = context.state["tasks"]
    return tasks


def _history(params: Any) -> int | None:
    validate_history_length(params)
    return params.history_length if params.HasField("history_length") else None


async def _read(tasks: Tasks, task_id: str) -> RunView:
    try:
        return await tasks.gateway.read(tasks.caller, task_id)
    except NotFound:
        raise errors.TaskNotFoundError from None


async def _unfinished(tasks: Tasks, task_id: str, error: type[errors.A2AError]) -> RunView:
    run = await _read(tasks, task_id)
    if run.status.ended:
        raise error(f"The task has ended as {run.status}.")
    return run


async def _accept(params: a2a.SendMessageRequest, context: ServerCallContext) -> RunView:
    tasks, message = _tasks(context), params.message
    gateway, caller = tasks.gateway, tasks.caller
    if params.configuration.HasField("task_push_notification_config"):
        raise errors.PushNotificationNotSupportedError
    if not message.task_id:
        submission = await submission_of(params, gateway, caller)
        may_answer = submission.conversation_id and submission.plan is None
        send = gateway.converse if may_answer else gateway.submit
        return await send(caller, submission, context.state["headers"].get("traceparent"))
    run = await _unfinished(tasks, message.task_id, errors.UnsupportedOperationError)
    if message.context_id not in ("", run.conversation_id):
        raise errors.InvalidParamsError(f"The task's contextId is {run.conversation_id!r}.")
    return await gateway.steer(caller, await answer_of(gateway, caller, message, run))


class Handler(RequestHandler):
    @validate_request_params
    async def on_message_send(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> a2a.Task | a2a.Message:
        tasks, history = _tasks(context), _history(params.configuration)
        with _as_a2a():
            run = await _accept(params, context)
            if not params.configuration.return_immediately:
                run = await settle(tasks, run)
            if run.intent == "general_answer" and run.status is RunStatus.COMPLETED:
                return said(run, f"{run.id}-answer", run.answer or "")
            return await tasks.of(run, history)

    @validate_request_params
    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        tasks, history = _tasks(context), _history(params.configuration)
        with _as_a2a():
            run = await _accept(params, context)
            yield await tasks.of(run, history)
            if not interrupted(run):
                async with aclosing(Updates(tasks, run).follow(past_questions=False)) as updates:
                    async for update in updates:
                        yield update

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        tasks = _tasks(context)
        with _as_a2a():
            run = await _unfinished(tasks, params.id, errors.UnsupportedOperationError)
            yield await tasks.of(run, None)
            async with aclosing(Updates(tasks, run).follow(past_questions=True)) as updates:
                async for update in updates:
                    yield update

    @validate_request_params
    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        tasks, history = _tasks(context), _history(params)
        with _as_a2a():
            return await tasks.of(await _read(tasks, params.id), history)

    @validate_request_params
    async def on_cancel_task(
        self, params: a2a.CancelTaskRequest, context: ServerCallContext
    ) -> a2a.Task:
        tasks = _tasks(context)
        with _as_a2a(errors.TaskNotCancelableError):
            run = await _unfinished(tasks, params.id, errors.TaskNotCancelableError)
            return await tasks.of(await tasks.gateway.steer(tasks.caller, Cancel(run.id)), None)

    async def on_list_tasks(
        self, params: a2a.ListTasksRequest, context: ServerCallContext
    ) -> a2a.ListTasksResponse:
        tasks, history = _tasks(context), _history(params)
        gateway, caller = tasks.gateway, tasks.caller
        size = params.page_size if params.HasField("page_size") else _PAGE
        validate_page_size(size)
        page = a2a.ListTasksResponse(page_size=size)
        if params.status not in _LISTED:
            return page
        with _as_a2a():
            wanted = _filter(params, size)
            listed = await gateway.list_runs(caller, wanted)
            page.next_page_token = listed.next or ""
            page.total_size = await gateway.count_runs(caller, replace(wanted, cursor=None))
            for summary in listed.runs:
                run = await gateway.read(caller, summary.id)
                task = await tasks.of(run, history, artifacts=params.include_artifacts)
                if params.status in (State.TASK_STATE_UNSPECIFIED, task.status.state):
                    page.tasks.append(task)
        return page

    async def on_get_extended_agent_card(
        self, params: a2a.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> a2a.AgentCard:
        tasks = _tasks(context)
        with _as_a2a():
            found: Agents = await tasks.gateway.hub(tasks.caller, ListAgents(), Agents)
        return agent_card(tasks.base_url, (record.card for record in found.agents))

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = _no_push
    on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = _no_push
    on_delete_task_push_notification_config = _no_push


def _filter(params: a2a.ListTasksRequest, size: int) -> RunFilter:
    given = {
        "status": _LISTED[params.status],
        "conversation_id": params.context_id,
        "since": params.status_timestamp_after.ToMilliseconds() / 1000,
        "limit": size,
        "cursor": params.page_token,
    }
    return convert({name: value for name, value in given.items() if value}, RunFilter)
