"""The grammar of a conversation in English and Korean: how people ask, accept, revise and leave.

Nothing here names a subject. What a message is about comes from the conversation and the cards.
Every pattern expects folded text.
"""

import re
from typing import Final


def cue(english: str, korean: str = "(?!)", *, opens: bool = False) -> re.Pattern[str]:
    """`~` stands for a space, since the patterns are laid out freely."""
    source = rf"\b(?:{english})\b|(?:{korean})".replace("~", "[ ]")
    return re.compile(rf"^\W*(?:{source})" if opens else source, re.VERBOSE)


_CLAUSE = r"""(?:^|(?<=[.,!?;])|(?<=[.,!?;]~)|(?<=please~|thanks~)|(?<=now~|and~|but~)
    |(?<=also~))"""


WANTS: Final = cue(
    r"""(i|we)('d|'ll|~would|~will)?(~\w+)??~(want|wanna|need|wish|have~to|require)
    |(i|we)('d|~would)(~\w+)??~(like|love)
    |(i|we)('m|'re|~am|~are)?(~\w+)?~(looking|searching|trying|hoping|interested|planning)
    |need|looking~for|let's|get~me|would~(like|love)|(i|we)~(like~to|must|feel~like)|i'?m~up~for
    |in~the~mood""",
    r"고~?싶|[할볼갈]래|려고|필요[해하합]|궁금",
)
COMMANDS: Final = cue(
    rf"""(can|could|would|will)~(you|u)|(can|could|may)~(i|we)|help~me|is~it~possible
    |{_CLAUSE}(find|search|look~(for|up)|show|tell|check|get|give|list|send|write|create|add|set
    |book|reserve|buy|order|open|play|translate|summari[sz]e|explain|calculate|convert|compare|draft|run
    |schedule|remind|cancel|delete|recommend|review|plan|start|fix|generate|analy[sz]e)""",
    r"""[줘줄주]~?(요|라|래|봐|세요|실|시겠|수)|줘|[아어해]~?[봐놔]|부탁|해라|하자|하세요""",
)
SEEKS: Final = cue(r"find|search(ing)?|look(ing)?~(for|up|around)|check|help|show|tell|know|any")
ASKS: Final = cue(
    rf"""{_CLAUSE}(what|what's|whats|when|where|who|why|how|how's|which|am~i|is~there|are~there
    |do~i|did|does|anything|(is|was|will)~(it|my|the)(?!~(ok|okay|fine|possible)))(?!~about)""",
    r"얼마|몇~|언제|어디[야에서예]|뭐([야지예가]|~?있)|무슨|무엇|어때|어떤|어떻게|누구|[까냐니]\W*$|나요\W*$",
)
ABANDONS: Final = cue(
    r"""never~?mind|forget~(it|that|about)|scratch~that|something~(completely|totally)~\w+
    |(new|another|different|unrelated|separate)~(question|topic|subject|request|task)
    |by~the~way|btw|before~that|unrelated|on~another~note""",
    r"됐고|됐어|그건~?(놔두|나중)|그나저나|그보다|그~?전에|다른~?(질문|얘기|이야기)|잊어|^아~?참",
)
DECLINES: Final = cue(
    r"""no|nope|nah|not|maybe|perhaps|later|(i|we)~(don't|do~not|might|won't)
    |(ok|okay|thanks|thank~you|actually|sorry|well|hmm|um)\W+(but~)?(no|not)""",
    r"아니|아뇨|나중에|괜찮|지금은",
    opens=True,
)
POSTPONES: Final = cue(
    r"""not~(right~|just~)?(now|yet|today)|(this|the|another)~(time|moment|minute|point)|later
    |for~now|no,?~thank(s|~you)""",
    r"나중에|지금은",
)
ACCEPTS: Final = cue(
    r"""yes|yeah|yep|yup|sure|perfect|fine|correct|exactly|excellent|ideal|suits?
    |(sounds?|looks?|seems?|is|be|that's|it's)~(\w+~)?(good|great|nice|right|ok|okay|fun|cool)
    |like~the~sound|(fine|ok|okay|good|happy)~with
    |(that|it|this)('ll|~will|~should|~would|~could)?~(works?|do)|(i|we)~(like|love)~(that|it|this)
    |^(good(?!~?(bye|night|day))|great|nice(?!~to)|cool|right\w*|you~got~it)
    |(will|would|should)~work|go~ahead""",
    r"^(네|예|응|그래|맞아)(?![가-힣])|좋아|좋네|좋습|괜찮네",
)
ALTERNATIVE: Final = cue(
    r"""others?|another|else|additional|alternat\w+|different|instead|rather|options?|choices|keep~\w+ing
    |(any|some|few|show|me|see)~more|next~one|prefer\w*|(don't|do~not|not)~(really~)?(like|want)""",
    r"다른|말고|대신|또~?(없|있)",
)
REVISES: Final = cue(
    r"""chang(e|ed|ing)|make~(it|that|them|this|the|sure)|switch|actually|again|redo|retry|revise
    |rewrite|rephrase|adjust|shorten|expand|elaborate|simplify|continue|go~on|same|without|except
    |more|less|fewer|(?<!,~)too~\w+|(what|how)~about|what~if|try|only|i~meant?|drop|leave~out
    |(some|any)thing~\w+er
    |(cheap|short|long|small|larg|bigg|earli|saf|riski|simpl|fast|slow|high|low|clos|bett)er""",
    r"""(?<![가-힣])[더덜](?![가-힣])|좀더|다시|바꿔|바꾸|변경|수정|이번에[는도]|빼고|빼~?줘|줄여|늘려
    |계속|너무|자세히|간단히|짧게|길게|(?<![가-힣])그럼|그러면|[은는]요?\?""",
)
REFERS: Final = cue(
    r"""it(?!~(is|possible))(?<!is~it)(?!')|(any|one)(?=~(with|that|under|near|in)\b)|them|they|those|these|its|their
    |(this|that|the~\w+)~ones?|one(?=~(for|which))
    |(this|that)(?=\W*$|~(in|into|as|to|for)\b)""",
    r"(?<![가-힣])(이거|그거|저거|이걸|그걸|이것|그것|그건|그게|거기|그중|그~|방금|아까|위의)",
)
ADDS: Final = cue(
    r"also|too(?=\W*$|[.,!])|as~well|additionally|one~more~thing|now~(i|can|find|let)|next,",
    r"^그리고|추가로|그런데|근데",
)
NEW_THING: Final = re.compile(
    r"(?<!\bnot )(?<!\bas )(?<!\binto )(?<!\bin )\b(?:a|an|some|any|my) ((?:[\w-]+ ?){1,3})"
)
LIGHT_VERB: Final = cue(r"(make|place|put~in|do|set~up)~(a|an|the)~\w+(ion|ing|ment|er|se)")
"""As in "make a booking", which names an act and not a thing."""
OPEN_ENDED: Final = cue(
    r"(something|somewhere|someplace|anything|things|stuff)(~\w+)?~(to|going|happening)|there~is~to"
)
SETTLES_ON: Final = cue(
    r"(go|going|stick)~with|use|wh(at|ich)ever",
    r"[가-힣\d]으?로~?(해|할게|하자|부탁|요|\W*$)|^\w+로~\w+\W*$",
)
THANKS: Final = cue(
    r"thanks|thank~?(you|u)|thank(?=~(for|very))|thx|ty|cheers|appreciate\w*|grateful|thankful|obliged",
    r"고마[워웠]|고맙|감사(?=[하해합드요]|\W*$)|땡큐|수고",
)

FINISHED: Final = cue(
    r"""(has|have|was|were|is|are)~(now~|all~)?(been~)?(made|set|sent|done|complete|on~(its|the)~way
    |(?!allowed|\w+ished)\w+ed(?=[.,!]|$))
    |(has|have)~(now~)?been|(i|we)('ve|~have)~(made|put|set|sent|bought|\w+ed)|success\w*|enjoy
    |(anything|something|what)~(else|more)|further|(more|other)~help|will~that~be~all""",
    r"[했됐었]습니다|완료",
)
"""In an assistant's turn: the work is over."""
OFFERS: Final = cue(
    r"""(shall|should|can|may)~(i|we)|(would|do|will)~you~(like|want|wish|need)|want~me~to
    |you~would~like|^(want|wanna|need)|(i|we)~(can|could)|you~want~to|(are|would)~you~(be~)?interested""",
    r"드릴까요|할까요|하시겠",
)
CONFIRMS: Final = cue(r"confirm\w*|correct|right|verify|make~sure|okay|ok", r"맞[나습으죠]")
WANTS_A_DETAIL: Final = cue(
    r"what|what's|when|where|who|which|how|or", r"알려~?주|말씀해|입력|언제|어디|무엇|몇|얼마|어떤"
)
SETS_OUT: Final = cue(r"(want|like|need|wish|love|have)~to|wanna", r"고~?싶")
WANTS_A_KIND: Final = cue(
    r"kind|type|sort|category|which~\w+~(do|would)|or|such~as|what~(\w+~)?(do|would|are)~you"
)
WANTS_WORDS: Final = cue(
    r"""say|write|message|text|title|subject|content|describe|description|comment|note|reason|why
    |greeting|question|feedback|instructions?|what~should|what~(do|would)~you~(want|like)(?=\W*$)""",
    r"내용|제목|문구|메시지|이유|사유|설명",
)
"""In a question: the answer is prose, so it may read like anything."""

_NUMBER = r"\d\w*|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
TIMES: Final = cue(
    r"""today|tomorrow|tonight|yesterday|\w+day|weekend|week|month|year|morning|afternoon|evening
    |night|noon|midnight|january|february|march|april|june|july|august|september|october|november
    |december|\d+(st|nd|rd|th)|\d+(:\d+)?~?[ap]m|\d+:\d+|o'clock""",
    r"(오늘|내일|모레|어제|\w요일|[다이][음번]~?[주달]|\d+~?[년월일시]|오전|오후)[가-힣]*",
)
NUMBERS: Final = cue(_NUMBER, r"\d+[가-힣]*")
VALUES: Final = (
    (cue(r"when|date|day|time|how~long", r"언제|날짜|시간"), TIMES),
    (cue(r"how~(many|much)|number|amount", r"몇|얼마|금액|수량|번호"), NUMBERS),
    (
        cue(r"where|city|area|location|place|address", r"어디|위치|지역|장소"),
        cue(r"(in|at|from|near|around)~\w+", r"\w(에서|까지|부터|[로에](?!\w))"),
    ),
)
"""How a question asks for a kind of value, and how a message gives one."""

_PLAIN = """
    able actually ahead alright anything around available away awesome back bit cool date day else
    even ever everything excellent find fine first get go going good got great guess hmm instead
    kind know last later let look lot make many maybe mind minute moment near nearby new next nice
    nope oh ok okay people perfect perhaps person plan possible prefer preferably quite really right
    say search see something sorry sound sounds still sure take thing think though time try type um
    use wanna way well wish work yeah yep yes yet however also interested check show love hope
    em put till 좋네 좋네요 좋아 해줄래 할게요 싶습니다 아니 아니요
    네 예 응 그럼 그냥 그렇구나 아 음 지금 현재 하나 확인 부탁
    알려 찾아 찾아줘 찾아줄래 정보 얼마나 얼마야 몇 조회 검색 가능 필요 궁금
"""
PLAIN_WORDS: Final = frozenset(_PLAIN.split())
"""Words that fit any subject, beyond the stop words of search."""
