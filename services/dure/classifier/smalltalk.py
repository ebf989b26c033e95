"""Messages that need no agent: greetings, thanks, goodbyes and questions about Dure itself."""

import re
from collections.abc import Sequence
from typing import Final, Literal, NamedTuple

from dure.classifier import cues
from dure.classifier.cues import cue
from dure.runs.spoken import fold, in_korean
from dure.search.text import STOP_WORDS, stem, words

Kind = Literal["greeting", "thanks", "goodbye", "noted", "wellbeing", "abilities", "self", "chat"]


class SmallTalk(NamedTuple):
    kind: Kind
    sure: bool = True


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, text.split()))


_FILLER: Final = _stems("""
    ah ai alright anyway assistant bot buddy dear dure friend guys haha hm hmm lol man mate oh ok
    okay really sir sorry um well wow yeah yep yes yo ya u ur im thats whats dont actually today
""")
_COURTESY: Final = _FILLER | _stems("""
    afternoon amazing anything appreciate assist assistance awesome best big bunch brilliant bye
    care cheers cool cover day done effort else enough evening everything excellent fantastic
    fine glad go good goodbye got grateful great happy helpful info information job kind later
    lot love meet million moment morning nah nice night nope nothing perfect pleasure present quick
    require right see set soon sound super support take talk thankful think thx time ton ty work
    wonderful greeting howdy hiya sup yet believe guess wait service answer point taken useful
    sure
""")
_PERSONA: Final = _stems("""
    age alive artificial birthday born boss build built call chatbot computer create creator design
    develop dream eat employ enjoy family favorite favourite feel free friend fun hobby home human
    intelligent interest invent live machine made maker married name old origin owner person pet
    program real robot sleep work year young come grow birth tired bored conscious sentient exist
""")
_ASKING: Final = _FILLER | _stems("""
    anything ask curious different exactly get go hear kind know many mind one place provide say
    something sort talk thing think time type use way wonder day date ever current real true
    consider usually good much first full look
""")

_GREETS = cue(
    r"""h+e+l+o+|hi+|he+y+[ao]?|hiya|howdy|yo|greetings|hola|aloha|bonjour|salutations|ahoy|g'day
    |good~(morning|afternoon|evening|day)|(nice|good|pleased|glad)~to~(meet|see)~you|^morning
    |long~time~no~see""",
    r"""(안녕)+(하세요|하십니까|하신가요|하세용)?|(?<!\w)(하이+루?|헬로우?|하잉)(?!\w)|반가[워웠]\w*|반갑\w*
    |좋은~?(아침|하루|저녁)\w*|굿~?(모닝|이브닝)|오랜만\w*|여보세요|👋""",
)
_LEAVES = cue(
    r"""good~?bye|bye+|good~?night|see~(you|ya)|farewell|take~care|(talk|catch)~(to~)?(you|ya)|adios
    |ciao|cya|peace~out|signing~off|^later|until~next~time
    |(have|got|gotta|need|must)~(to~)?(go|run|leave|(be|get)~going)(~now)?(?=\W*$|,)
    |(nice|good|great|lovely|fun|pleasure|enjoyed)~(to~|our~)?(talk|chat|speak|convers)\w*
    |i'?m~(leaving|off|out(ta|~of)?(~here)?)\W*$|(talk|speak)~(soon|later)|,~later$
    |(have|enjoy)~(a|your)~(\w+~)?(day|night|evening|weekend|one)""",
    r"""잘~?(가|자|있어)요?(?!\w)|안녕히~?\w*|바이바이|빠이|굿~?(밤|나잇|바이)
    |좋은~?\w+~(보내|되)\w*|(다음에|또|내일)~?[봐보만]\w*""",
)
_ENOUGH = cue(
    r"""(that'?s|that~is|that~?(will|would|should|'ll|'d)~be|it'?s|this~is)~(about~)?(all|it|every\w*)
    (~(that~)?(i|we)('ll|~will)?(~\w+)??~(need|want|require)\w*)?
    |(all|everything|what)~(i|we)~(need|want)(ed)?(?=\W*$|[.,!]|~(for|at|right|now|today))
    |(i'?m|i~am|we're)~(all~)?(set|good|done|fine|ok|okay)(?!~with)|all~(set|good|done)
    |that('ll|~will|~should)~do~it|(that'?s|that~is|have)~(quite~)?enough
    |no~more(?=\W*$|~for)|(nothing|(don'?t|won't|can't|not)~(\w+~){1,3}any(thing)?)(~(else|more|further|other))?""",
    r"그게~?다\w*|이제~?(됐|괜찮)\w*",
)
_NOTED = cue(
    r"""ok|okay|no|nope|nah|got~it|i~see|cool|great|nice|awesome|wow|lol|haha|glad|happy|helpful
    |(big|great|huge)~help|well~done|good~job|never~?mind|sorry
    |not~(right~|just~)?(now|yet|today|at~(this|the)~(time|moment))""",
    r"""알겠\w*|알았\w*|그렇(구나|군요)|좋[아네]요?|오케이|최고\w*|미안\w*|괜찮\w*|아니\w*|됐어요?|👍|🙏
    |[\u1100-\u11ff]{2,}""",
)
_WELLBEING = cue(
    r"""how('?s|'re|'ve)?(~(are|is|have|has|was|do))?~(you|ya|u|things|life|everything|your~(day|week\w*)
    |it~\w+ing?)|what('?s|~is)~(up|new|happening|good|going~on)|wassup|sup
    |(are~)?you~(doing~|feeling~)?(ok|okay|well|good|alright)""",
    r"잘~?(지[내냈]|있었|잤)\w*|뭐~?해\w*|뭐~?하[니냐고]\w*|기분~?어때\w*|밥은?~?먹었\w*",
)
_WELLBEING_WORDS: Final = _COURTESY | _stems("doin goin feel life treat thing new happen late hold")
_ABILITIES = cue(
    r"""^help\W*$|your?~(\w+~)?(capab|abilit|skill|function|feature)\w*
    |(what|which|how|things?)\b.*\b(can|could|able|allowed|may)\b.*\b(do|help|ask|answer|assist|talk)
    |what\b.*\byou~(know|do|good~at)""",
    r"(뭐|뭘|무엇을|무슨~?일을?|어떤~?(일|것|걸)을?)~?(할~?(수|줄)|도와)\w*(~있\w*|~알\w*)?|^도움말",
)
_ABILITY_WORDS: Final = _ASKING | _stems("""
    ability answer assist capability capable feature function information list question skill
    subject topic task familiar knowledge stuff area agent show allow
""")
_MUSING = cue(
    r"""(meaning|purpose|point|answer|reason)~(\w+~){1,2}(life|existence|living|it~all)
    |life('?s)?~(\w+~)?(mean\w*|purpose|about)
    |(why|reason)~(\w+~){0,4}(we|humans|people)~(are~)?(here|exist)
    |^(i'?m|i~am|i~feel)~(so~|very~|really~)?(bored|tired|sad|lonely|happy|busy)"""
)
_KOREAN_MOOD = re.compile(
    r"심심|외로|외롭|피곤|졸[려리]|우울|배고|사랑|^보고 ?싶|바[쁘빠]"
    r"|힘[들드]|행복|기[뻐쁘분]|슬[퍼프]|짜증"
    r"|고[맙마]|감사[하해합]|좋[다네아]|싫[다어]|재[미밌]|안녕|반[가갑]"
)
_KOREAN_STATEMENT = re.compile(r"[다네해어아야워파빠려고지군]요?[^\w?]*$")
_POLITE_YOU = cue(
    r"""(can|could|would|will)~(you|u)(?!~(say|rather|call~your\w+|be|consider|like|think|act))
    |(need|want|like)~you~to|thank~you|(do|did)~you~(know|think|happen)|if~you~(can|could)
    |are~you~able~to|(do|would|can)~you~(recommend|suggest)
    |how~(\w+~)?(do|would|should|can)~you(?!~(feel|like|spend))"""
)
_YOU = cue(
    r"""you|yours?|yourself|u|ur|ya|(the|this|an?)~(ai|bot|assistant)
    |(talking|speaking|chatting)~(to|with)"""
)
_STOCK = cue(r"you~(have|got|sell|offer|carry|accept|support|take|ship|deliver|open|close)|your")
"""How people ask a business about its goods, which only the other words tell from chat."""
_ABOUT_WORK = cue(
    r"my|our|us|it|them|(find|get|book)~me|else|other|another|alternat\w+|options?|said|just|found|mean"
)
_KOREAN_YOU = re.compile(r"(?<!\w)(너[는도의가랑를]?|넌|널|니가|네가|당신\w?|니|네 이름\w?)(?!\w)")
_KOREAN_SELF = re.compile(r"^(이름이 ?뭐|누구(세요|야|니|냐)|몇 ?살|자기 ?소개)")
_KOREAN_COURTESY = cue(
    "(?!)",
    r"""\w*(고마[워웠]|고맙|감사(?=[하해합드요]|\W*$)|땡큐|수고)\w*|\w+[줘주]셔?서|\w+(네요?|군요|구나)(?!\w)|덕분\w*|도움\w*
    |(?<!\w)(정말|진짜|너무|많이|아주|항상|늘|오늘도?|네|응|예|아|오|와|우와|그래|두레야?|됐어요?|그럼
    |친절한|답변|정보|설명|모두|다들|이제|요즘|되었\w+|됐\w+|해요?|합니다|드려요|드립니다)(?!\w)""",
)
_AT_HAND = re.compile(r"\b(my|our)\b|\d")
_SIGNS_OF_WORK = (cues.WANTS, cues.ALTERNATIVE, cue("this|these"))
_SENTENCE_WORDS = 25
_SHORT_WORDS = 16


def small_talk(text: str) -> SmallTalk | None:
    """Every word has to belong to the pleasantry, so "Hi, send the report" is none."""
    said = fold(text[:1000])
    if len(said.split()) > _SENTENCE_WORDS:
        return None
    if not words(said):
        return SmallTalk("greeting" if _GREETS.search(said) else "noted")
    if _MUSING.search(said) and len(other := _other(said, _ASKING)) <= 4 and not _is_order(said):
        return SmallTalk("chat", sure=len(other) <= 2)
    rest = _GREETS.sub(" ", said).strip(" ,.!?")
    if _WELLBEING.search(rest) and not _other(_WELLBEING.sub(" ", rest), _WELLBEING_WORDS):
        return SmallTalk("wellbeing")
    if _ABILITIES.search(rest) and not _other(_without_korean_cue(rest), _ABILITY_WORDS):
        return SmallTalk("abilities")
    return _pleasantry(said) or (_korean_chat(said) if in_korean(said) else _about_dure(rest))


def addresses_dure(text: str) -> bool:
    """Whether it speaks of "you", other than to ask politely for something."""
    return bool(_YOU.search(_POLITE_YOU.sub(" ", fold(text[:1000]))))


def may_be_small_talk(text: str) -> bool:
    """Whether it is short, and its grammar is not that of work."""
    said = fold(text[:1000])
    if len(said.split()) > _SHORT_WORDS or _AT_HAND.search(said):
        return False
    works = _is_order(said) or any(sign.search(said) for sign in _SIGNS_OF_WORK)
    return addresses_dure(text) or not works


def _is_order(said: str) -> bool:
    bare = re.sub(r"^((can|could|would|will) (you|u)|help me|please|\W)+", "", said)
    return bool(cues.COMMANDS.search(bare)) and not re.search(r"\b(tell|explain|know)\b", said)


def _without_korean_cue(said: str) -> str:
    return _KOREAN_YOU.sub(" ", _ABILITIES.sub(" ", said)) if in_korean(said) else said


def _other(said: str, allowed: frozenset[str]) -> list[str]:
    """The words that carry something besides small talk."""
    rest = words(_KOREAN_COURTESY.sub(" ", said))
    return [word for word in rest if word not in STOP_WORDS and stem(word) not in allowed]


_FORMULAS: Final[tuple[tuple[Kind, re.Pattern[str]], ...]] = (
    ("goodbye", _LEAVES),
    ("thanks", cues.THANKS),
    ("goodbye", _ENOUGH),
    ("greeting", _GREETS),
    ("noted", _NOTED),
)
_GOES_ON = re.compile(
    r"\w{3}.*\?|\b(can|could) (you|i)\b|\bplease\b"
    r"|\b(another|other|more|else)\b|\b(do|try|take|get) (it|that|this)\b|\bgo (on|ahead)\b"
)


def _pleasantry(said: str) -> SmallTalk | None:
    kinds = [kind for kind, formula in _FORMULAS if formula.search(said)]
    if not kinds:
        return None
    rest = said
    for _, formula in _FORMULAS:
        rest = rest if formula is cues.THANKS else formula.sub(" ", rest)
    if _GOES_ON.search(rest) or (kinds == ["noted"] and "again" in words(rest)):
        return None
    other = _other(rest, _COURTESY)
    if not other:
        return SmallTalk(kinds[0])
    asks = any(sign.search(rest) for sign in (cues.WANTS, cues.COMMANDS, cues.ASKS, cues.REVISES))
    if kinds[0] in ("thanks", "goodbye") and not asks and not cues.NUMBERS.search(rest):
        remark = len(other) <= 3 or re.search(r"\byour?\b", cues.THANKS.sub(" ", rest))
        return SmallTalk(kinds[0], sure=False) if remark else None
    return None


def _about_dure(said: str) -> SmallTalk | None:
    rest = _POLITE_YOU.sub(" ", said)
    if not _YOU.search(rest) or _ABOUT_WORK.search(rest):
        return None
    other = _other(rest, _ASKING)
    unknown = [word for word in other if stem(word) not in _PERSONA and not word.isdigit()]
    if not unknown:
        return SmallTalk("self")
    personal = len(unknown) < len(other)
    if not personal and (_STOCK.search(rest) or cues.COMMANDS.search(said)):
        return None
    return SmallTalk("self", sure=False) if len(unknown) <= 2 + personal else None


def _korean_chat(said: str) -> SmallTalk | None:
    if cues.COMMANDS.search(said) or cues.NUMBERS.search(said):
        return None
    if _KOREAN_YOU.search(said) or _KOREAN_SELF.search(said):
        return SmallTalk("self", sure=len(said.split()) <= 3)
    asks = cues.ASKS.search(said) or cues.WANTS.search(said.replace("보고 싶", ""))
    if _KOREAN_MOOD.search(said) and _KOREAN_STATEMENT.search(said) and not asks:
        return SmallTalk("chat", sure=len(said.split()) == 1)
    return None


_REPLIES: Final[dict[Kind, tuple[str, str]]] = {
    "greeting": ("Hello! What can I do for you?", "안녕하세요! 무엇을 도와드릴까요?"),
    "thanks": ("You're welcome.", "도움이 되었다니 다행입니다."),
    "goodbye": ("All right. Come back any time.", "네, 필요하시면 언제든 불러 주세요."),
    "noted": ("All right. Tell me if you need anything.", "네, 필요한 일이 있으면 말씀해 주세요."),
    "wellbeing": ("Fine, thanks. What can I do for you?", "잘 지냅니다. 무엇을 도와드릴까요?"),
    "abilities": (
        "I hand your request to the agents that fit it and bring back one answer.",
        "요청을 알맞은 에이전트에게 맡기고 결과를 하나의 답으로 정리해 드립니다.",
    ),
    "self": (
        "I'm Dure, a program that hands your requests to a team of agents. What do you need?",
        "저는 여러 에이전트에게 일을 나눠 맡기는 프로그램, 두레입니다. 무엇을 도와드릴까요?",
    ),
    "chat": (
        "I'm better at tasks than at conversation. What can I do for you?",
        "대화보다는 일을 처리하는 데 익숙합니다. 무엇을 도와드릴까요?",
    ),
}
_AGENTS_NAMED = 12


def reply_to(kind: Kind, text: str, agents: Sequence[str] = ()) -> str:
    """In the language of `text`. `agents` are lines that describe them."""
    lines = [f"- {agent}" for agent in agents[:_AGENTS_NAMED]]
    if len(agents) > _AGENTS_NAMED:
        lines.append(f"- … (+{len(agents) - _AGENTS_NAMED:,})")
    return "\n\n".join(filter(None, (_REPLIES[kind][in_korean(text)], "\n".join(lines))))
