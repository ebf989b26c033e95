"""Yes and no. A yes counts only when the text says nothing else."""

import re

from dure.runs.spoken import fold

_YES = r"""
    y|yes|yeah|yea|yep|yup|ok|okay|sure|true|approved?|confirm(ed)?|agreed?|accept(ed)?|correct
    |absolutely|definitely|certainly|affirmative|proceed|lgtm|go\ ahead|go\ for\ it|do\ it
    |of\ course|please\ do|all\ right|alright|(sounds|looks)\ (good|great|fine)|that's\ right|👍|✅
    |네+|넵|넹|예|응+|그래요?|그럼요|좋아요?|좋습니다|맞아요?|맞습니다|오케이|물론(이죠|입니다)?
    |(승인|진행|동의|허락|실행)\ ?(해\ ?줘요?|해\ ?주세요|해요?|합니다|할게요?|하세요|하자)?
    |그렇게\ ?(해\ ?줘|해\ ?주세요|해요?|하세요)
"""
_NO = r"""
    n|no|nope|nah|false|never|deny|denied|reject(ed)?|declined?|cancel|stop|abort|negative|👎|❌
    |(do\ not|don'?t)(\ (do|approve|proceed|go\ ahead))?|not\ (now|yet|approved|ok|okay)
    |never\ ?mind|no\ way
    |아니(요|오|야|에요|예요)?|아뇨|아닙니다|싫어요?|안\ ?(돼요?|됩니다|할래요?|해요?)
    |(취소|거절|거부|중단|그만)\ ?(해\ ?줘요?|해\ ?주세요|해요?|합니다|할게요?)?
    |(승인|진행|동의)?\ ?하지\ ?(마|마요|마세요|말아\ ?줘|말아\ ?주세요|않습니다|않을게요)
"""
_COURTESY = r"""
    please|thanks|thank\ you|i|it|that|this|is|it's|that's|and|then|now|just|sorry|oh|well
    |부탁해요?|부탁합니다|부탁드립니다|감사합니다|고마워요?|이대로|그대로|요
"""
_TRIMMINGS = " .,!~'\"-“”。\ufe0f\U0001f3fb\U0001f3fc\U0001f3fd\U0001f3fe\U0001f3ff"
"""Punctuation, and the marks that give an emoji its colour."""


def _phrases(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w'])(?:{alternatives})(?![\w'])", re.VERBOSE)


_SAYS_YES, _SAYS_NO, _POLITE = _phrases(_YES), _phrases(_NO), _phrases(_COURTESY)
_NOD, _SHAKE = (fold("ㅇㅇ"), fold("ㅇㅋ")), fold("ㄴㄴ")


def yes_or_no(text: str) -> bool | None:
    """None unless the text is one or the other: "yes, but less", "ok?" and "no, yes" are not."""
    if text in _NOD or text == _SHAKE:
        return text in _NOD
    if text.startswith("is "):
        return None
    rest, noes = _SAYS_NO.subn(" ", text)
    rest, yeses = _SAYS_YES.subn(" ", rest)
    if bool(noes) == bool(yeses) or _POLITE.sub("", rest).strip(_TRIMMINGS):
        return None
    return bool(yeses)
