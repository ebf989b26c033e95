"""The finalizer's own sentences, in the languages it writes without a model."""

from typing import Final

import msgspec

from dure.runs.spoken import mostly_korean


class Wording(msgspec.Struct, frozen=True):
    failures: str
    skipped: str
    canceled: str
    failed: str
    stopped: str
    files: str
    empty: str
    nothing: str
    no_agent: str
    general: str
    small_talk: str
    unmerged: str
    cut_off: str


ENGLISH: Final = Wording(
    failures="Not completed",
    skipped="skipped",
    canceled="canceled",
    failed="failed",
    stopped="The run stopped early: {}",
    files="Files: {}",
    empty="Done, with no output.",
    nothing="No step produced a result.",
    no_agent="No agent could help with this request.",
    general="No agent could help with this request, so this is a general answer.",
    small_talk="I get work done by handing it to agents. Tell me what you need.",
    unmerged="The results are listed as they came, because the model could not merge them: {}",
    cut_off="This answer was cut off at the model's token limit.",
)

KOREAN: Final = Wording(
    failures="완료하지 못한 작업",
    skipped="건너뜀",
    canceled="취소됨",
    failed="실패",
    stopped="실행이 중간에 멈췄습니다: {}",
    files="파일: {}",
    empty="완료했으며 출력은 없습니다.",
    nothing="결과를 낸 단계가 없습니다.",
    no_agent="이 요청을 처리할 수 있는 에이전트가 없습니다.",
    general="이 요청을 처리할 수 있는 에이전트가 없어 일반적인 답변을 드립니다.",
    small_talk="저는 에이전트에게 일을 맡겨 처리합니다. 필요한 일을 말씀해 주세요.",
    unmerged="모델이 결과를 종합하지 못해 받은 그대로 보여 드립니다: {}",
    cut_off="모델의 토큰 한도에 걸려 답변이 중간에 끊겼습니다.",
)


def wording_for(request: str) -> Wording:
    return KOREAN if mostly_korean(request) else ENGLISH
