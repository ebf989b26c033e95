"""Messages that need no agent: greetings, thanks, goodbyes and questions about Dure itself."""

import re
from collections.abc import Sequence
from typing import Final, Literal, NamedTuple

from dure.classifier import cues
from dure.runs.spoken import fold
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
""")
_PERSONA: Final = _stems("""
    age alive animal artificial birthday birthplace born boss build built call cat chatbot color
    colour company computer create creator design develop developer dog dream employ employer enjoy
    family favorite favourite feel feeling free friend fun hobby home hometown human intelligent
    interest invent live machine made make maker manager married name nickname old origin originate
    owner person pet program programmer real report robot sleep spare superior supervisor charge
    work year young eat refer address come grow birth pastime responsible
""")
_ASKING: Final = _FILLER | _stems("""
    anything ask curious different exactly get go hear kind know many mind one place provide say
    something sort talk thing think time type use way wonder day date ever current real true
    consider usually good much clear first full look
""")

_GREETS = re.compile(
    r"\b(h+e+l+o+|hi+|he+y+a?|hiya|howdy|yo|greetings|hola|aloha|bonjour|salutations|ahoy"
    r"|good (morning|afternoon|evening|day)|(nice|good|pleased) to (meet|see) you)\b|^morning\b"
    r"|(안녕)+(하세요|하십니까|하신가요)?|하이|헬로|반가워요?|반갑\w*|좋은 ?아침\w*|여보세요|👋"
)
_LEAVES = re.compile(
    r"\b(good ?bye|bye|good ?night|see (you|ya)|farewell|take care|(talk|catch) (to )?you|adios"
    r"|(have|got|gotta|need) (to )?(go|run)$|nice (talking|chatting|speaking)( to| with)?)\b"
    r"|잘 ?(가|자|있어)요?(?!\w)|안녕히 ?\w*|바이바이|(다음에|또|내일) ?[봐보만]\w*"
)
_ENOUGH = re.compile(
    r"\b((that'?s|that is|that ?(will|would|should|'ll|'d) be|it'?s|this is) (about )?(all|it|every)"
    r"\w*|(i'?m|i am|we're) (all )?(set|good|done|fine|ok|okay)|all (set|good|done)"
    r"|(nothing|(don'?t|not) (\w+ ){1,3}any(thing)?) ?(else|more|further|other)?)\b"
    r"|그게 ?다\w*|이제 ?(됐|괜찮)\w*"
)
_NOTED = re.compile(
    r"\b(ok|okay|no|nope|nah|got it|i see|cool|great|nice|awesome|wow|lol|haha|glad|happy|helpful"
    r"|well done|good job|never ?mind|not (right )?now|sorry)\b"
    r"|알겠\w*|알았\w*|그렇(구나|군요)|좋[아네]요?|오케이|최고\w*|미안\w*|괜찮\w*|아니\w*|됐어요?|👍|🙏"
)
_WELLBEING = re.compile(
    r"\bhow(?:'s|'re|'ve| are| is| have| has| was| do)? (you|ya|u|it|things|life|everything|your day"
    r"|(the )?ai)\b|\bwhat'?s (up|new|happening)\b|\bwhat is (up|new)\b|\b(wassup|sup)\b"
    r"|\b(are )?you (doing |feeling )?(ok|okay|well|good|alright)\b|잘 ?지[내냈]\w*|뭐 ?해\w*|뭐 ?하[니냐]"
)
_WELLBEING_WORDS: Final = _COURTESY | _stems(
    "doin goin feel life treat thing new happen wassup late"
)
_ABILITIES = re.compile(
    r"^help\W*$|\b(what|which|how|things?)\b.*\b(can|could|able to|may)\b.*\b(do|help|ask|answer|assist"
    r"|talk)\b|\byour? (\w+ )?(capab|abilit|skill|function|feature)|\bwhat\b.*\byou (know|do|good at)\b"
    r"|(뭐|뭘|무엇을|무슨 ?일을?|어떤 ?(일|것|걸)을?) ?(할 ?(수|줄)|도와)\w*( 있\w*| 알\w*)?|^도움말"
)
_ABILITY_WORDS: Final = _ASKING | _stems("""
    ability answer assist capability capable feature function information list question skill
    subject topic task familiar knowledge stuff area agent show
""")
_BIG_QUESTION = re.compile(
    r"\b(meaning|purpose|point|answer|reason) (\w+ ){1,2}(life|existence|living|it all)\b"
    r"|\blife'?s? (\w+ )?(mean|meaning|purpose|about)\b|\bwhy (are we|do (we|humans)) (here|exist)"
    r"|^(i'?m|i am|i feel) (so |very |really )?(bored|tired|sad|lonely|happy)\W*$"
    r"|^(나 |아 |오늘 |너무 )*(심심|외로|외롭|피곤|졸려|졸리|우울|배고|사랑해|보고 ?싶)\w*\W*$"
)
_POLITE_YOU = re.compile(
    r"\b((can|could|would|will) (you|u)(?! (say|rather|call|be called))|(need|want|like) you to"
    r"|thank you|(do|did) you (know|think|happen)|if you (can|could)|are you able to"
    r"|(do|would|can) you (recommend|suggest)|how do you (say|spell|make|do|get|\w+ (a|an|the)))\b"
)
_YOU = re.compile(r"\b(you|your|yours|yourself|u|ur|ya|(the|this|an) (ai|bot|assistant))\b")
_KOREAN_YOU = re.compile(r"(?<!\w)(너[는도의가랑를]?|넌|널|니가|네가|당신\w?|니|네 이름\w?)(?!\w)")
_KOREAN_SELF = re.compile(r"^(이름이 ?뭐|누구(세요|야|니|냐)|몇 ?살|자기 ?소개)")
_KOREAN_COURTESY = re.compile(
    r"\w*(고마[워웠]|고맙|감사|땡큐|수고)\w*|\w+[줘주]셔?서|\w+(네요?|군요|구나)(?!\w)|덕분\w*|도움\w*"
    r"|(?<!\w)(정말|진짜|너무|많이|아주|항상|늘|오늘도?|네|응|예|아|오|와|우와|그래|두레야?|됐어요?|그럼"
    r"|친절한|답변|정보|설명|모두|다들|이제|되었\w+|됐\w+|해요?|합니다|드려요|드립니다)(?!\w)|[\u1100-\u11ff]+"
)
_SENTENCE_WORDS = 25


def small_talk(text: str) -> SmallTalk | None:
    """ "Hi, send the report" is none: every word has to belong to the pleasantry."""
    said = fold(text[:1000])
    if len(said.split()) > _SENTENCE_WORDS:
        return None
    if not words(said):
        return SmallTalk("greeting" if _GREETS.search(said) else "noted")
    if _BIG_QUESTION.search(said):
        return SmallTalk("chat", sure=len(_other(said, _ASKING)) <= 2)
    rest = _GREETS.sub(" ", said).strip(" ,.!")
    if _WELLBEING.search(rest) and not _other(_WELLBEING.sub(" ", rest), _WELLBEING_WORDS):
        return SmallTalk("wellbeing")
    if _ABILITIES.search(rest) and not _other(_without_korean_cue(rest), _ABILITY_WORDS):
        return SmallTalk("abilities")
    return _pleasantry(said) or _about_dure(rest)


def _without_korean_cue(said: str) -> str:
    return said if said.isascii() else _KOREAN_YOU.sub(" ", _ABILITIES.sub(" ", said))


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
    r"\?|\b(can|could) (you|i)\b|(?<!thanks )(?<!you )(?<!once )\bagain\b|\bplease\b"
    r"|\b(another|other|more|else|but)\b|\b(do|try|take|get) (it|that|this)\b|\bgo (on|ahead)\b"
)


def _pleasantry(said: str) -> SmallTalk | None:
    kinds = [kind for kind, formula in _FORMULAS if formula.search(said)]
    if not kinds:
        return None
    rest = said
    for _, formula in _FORMULAS:
        rest = rest if formula is cues.THANKS else formula.sub(" ", rest)
    if _GOES_ON.search(rest) and _other(rest, _FILLER) + re.findall(r"\w{3,}", rest):
        return None
    other = _other(rest, _COURTESY)
    if not other:
        return SmallTalk(kinds[0])
    asks = any(cue.search(rest) for cue in (cues.WANTS, cues.COMMANDS, cues.ASKS, cues.REVISES))
    if kinds[0] in ("thanks", "goodbye") and not asks and not cues.NUMBERS.search(rest):
        return SmallTalk(kinds[0], sure=False) if len(other) <= 3 else None
    return None


def _about_dure(said: str) -> SmallTalk | None:
    if _KOREAN_SELF.search(said):
        return SmallTalk("self")
    if _KOREAN_YOU.search(said) and not cues.COMMANDS.search(said):
        return SmallTalk("self", sure=len(said.split()) <= 3)
    rest = _POLITE_YOU.sub(" ", said)
    if not _YOU.search(rest) or re.search(r"\b(my|our|it|them)\b|\d", rest):
        return None
    other = _other(rest, _ASKING)
    unknown = [word for word in other if stem(word) not in _PERSONA]
    if not unknown and not cues.ALTERNATIVE.search(rest.replace("different", "")):
        return SmallTalk("self")
    personal = len(unknown) < len(other) or re.search(
        r"\b(are you|you are|you're|you like)\b", rest
    )
    return SmallTalk("self", sure=False) if personal and len(unknown) <= 2 else None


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


def in_korean(text: str) -> bool:
    return bool(re.search("[가-힣ㄱ-ㅣ]", text))


def reply_to(kind: Kind, text: str, agents: Sequence[str] = ()) -> str:
    """In the language of `text`. `agents` are lines that describe them."""
    lines = [f"- {agent}" for agent in agents[:_AGENTS_NAMED]]
    if len(agents) > _AGENTS_NAMED:
        lines.append(f"- … (+{len(agents) - _AGENTS_NAMED:,})")
    return "\n\n".join(filter(None, (_REPLIES[kind][in_korean(text)], "\n".join(lines))))
