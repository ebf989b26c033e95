"""Span attributes. The GenAI conventions still change, so their names are kept together."""

from typing import Final

OPERATION: Final = "gen_ai.operation.name"
PROVIDER: Final = "gen_ai.provider.name"
WORKFLOW: Final = "gen_ai.workflow.name"
AGENT: Final = "gen_ai.agent.name"
CONVERSATION: Final = "gen_ai.conversation.id"
REQUEST_MODEL: Final = "gen_ai.request.model"
RESPONSE_MODEL: Final = "gen_ai.response.model"
FINISH_REASONS: Final = "gen_ai.response.finish_reasons"
INPUT_TOKENS: Final = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS: Final = "gen_ai.usage.output_tokens"
TOOL: Final = "gen_ai.tool.name"
TOOL_CALL: Final = "gen_ai.tool.call.id"

INPUT_MESSAGES: Final = "gen_ai.input.messages"
OUTPUT_MESSAGES: Final = "gen_ai.output.messages"
TOOL_ARGUMENTS: Final = "gen_ai.tool.call.arguments"
TOOL_RESULT: Final = "gen_ai.tool.call.result"

MESSAGING_SYSTEM: Final = "messaging.system"
MESSAGING_OPERATION: Final = "messaging.operation.name"
MESSAGING_TYPE: Final = "messaging.operation.type"
DESTINATION: Final = "messaging.destination.template"
HTTP_METHOD: Final = "http.request.method"
HTTP_ROUTE: Final = "http.route"
ERROR: Final = "error.type"

RUN: Final = "dure.run.id"
RUN_STATUS: Final = "dure.run.status"
PRINCIPAL: Final = "dure.principal"
STEP: Final = "dure.step.id"
ATTEMPT: Final = "dure.step.attempt"
TURN: Final = "dure.step.turn"
QUEUED_S: Final = "dure.step.queued_s"
CAUSE: Final = "dure.cause"
QUESTION: Final = "dure.question.id"
INPUT: Final = "dure.input"
OUTPUT: Final = "dure.output"

CONSUMED: Final = {
    MESSAGING_SYSTEM: "nats",
    MESSAGING_OPERATION: "process",
    MESSAGING_TYPE: "process",
}
