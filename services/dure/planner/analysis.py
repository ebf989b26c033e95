"""Stage 1: splits a request into clauses and reads the words that order them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Final
from unicodedata import normalize

CLAUSES_MAX: Final = 24
"""Further clauses stay joined to the last one, as each costs a search."""
ANALYSED_CHARS: Final = 8_000

_VERBS: Final = """add analy[sz]e apply approve assess book build buy calculate call cancel check
    classify compare compute convert count create decrypt delete deploy describe detect determine
    display download draft draw edit email encrypt estimate evaluate explain export extract fetch
    filter find fix format generate get give identify import invest join lint list look make
    measure notify obtain open order pay perform pick place plan play post predict prepare print
    provide publish pull rank read recommend record register remind remove reserve retrieve return
    reverse review rewrite run save scan schedule search see sell send set share show simulate sort
    start store submit suggest summari[sz]e take tell test track train transfer translate turn
    update upload use validate verify write"""
_VERB: Final = rf"(?:{'|'.join(_VERBS.split())})\b(?!\s+(?:of|is|are|was)\b)"
_WISH: Final = (
    r"(?:please|(?:can|could|would|will)\s+you|(?:i|we)(?:'d|'m|\s+am|\s+would)?(?:\s+also)?\s+"
    r"(?:like|want|need|wish|interested|curious|looking)|what|who(?!\s+(?:is|are)\s+\w+ing)|which(?!\s+(?:is|are)\b)|where|how|why)\b"
)
_THEN: Final = (
    r"(?:then|after\s+(?:that|this|which)|afterwards?|subsequently|following\s+(?:that|this)"
    r"|그\s?(?:다음|후|뒤)(?:에|으로)?|그리고\s?나서|그러고\s?나서|그런\s?다음)\b"
)
_LAST: Final = r"(?:finally|lastly|next(?=,)|마지막으로)\b"
_ALSO: Final = r"(?:also|additionally|furthermore|moreover|meanwhile|in\s+addition|그리고|또한)\b"

_LITERAL: Final = re.compile(
    r"""```.*?```|`[^`\n]*`|"[^"\n]*"|“[^”\n]*”|(?<!\w)'[^'\n]*'(?!\w)|\[[^][]*]|\{[^{}]*}""", re.S
)
_PASTED: Final = re.compile(
    rf"(?:\b(?:this|these|following|below)\b[^.:\n]{{0,40}}|^{_VERB}[^.:\n]{{0,20}}|줘|세요):\s",
    re.I,
)
"""What follows "translate this:" is material, even where it reads like an order."""
_TASK_LIST: Final = re.compile(r"\b(?:do|tasks|steps|things|help|need the following(?=:))\b", re.I)
_VALUE: Final = re.compile(r"\0+|(?<!\S)(?:[$€£]?\d[\d.,:/%-]*(?!\S)|(?:\w+:/|[.~]*)/[!-~]+)")
_BOUNDARY: Final = re.compile(
    rf"""(?<=[^\d\s][.!?])\s+(?=(?-i:[^a-z]))|(?<=\d[.!?])\s+(?=(?-i:[A-Z]))|[;\n]\s*
    |(?:,\s*+(?:and\s++)?|(?<!\s)\s++and\s++)(?={_THEN}|{_LAST}|{_ALSO}|{_VERB}|{_WISH})
    |(?<!\s)(?<!\bif)\s++(?=then\s+{_VERB}|그리고\s|그\s?(?:다음|후|뒤)에?\s)
    |(?<!\s)\s++(?=(?:after|before|once)\s+(?:you\s+\w+|\w+ing\b))
    |(?<=[하주찾보]고),?\s+(?!싶|있|나서|난\s)|(?<=나서),?\s+|(?<=[한은준]\s[뒤후]),?\s+
    |(?<=[한은준]\s[뒤후]에),?\s+|(?<=[한은준]\s다음),?\s+|(?<=[한은준]\s다음에),?\s+""",
    re.I | re.X,
)
_BARE_VERB: Final = re.compile(rf"(?:^|please |[.!?] ){_VERB} and $", re.I)
"""As in "find and fix the bug", where both verbs share what follows."""
_FILLER: Final = re.compile(
    rf"(?:[\s,:*•-]|\d+[.)]\s|(?:and|first(?:ly)?|먼저)\b|{_THEN}|{_LAST}|{_ALSO})*", re.I
)
_ORDERED: Final = re.compile(_THEN, re.I)
_CLOSING: Final = re.compile(_LAST, re.I)
_EARLIER: Final = re.compile(r"(?:after|once|when)\b", re.I)
_LATER: Final = re.compile(r"before\b", re.I)
_COMES_FIRST: Final = re.compile(r"(?:나서|\s(?:뒤|후|다음)에?),?$")
_OWN_WISH: Final = re.compile(r"(?:(?:hi|hey|hello)\W+(?:there\W+)?)?(?:i|we)\b", re.I)
_PREAMBLE: Final = re.compile(
    r"i need (?:your |some )?(?:help|assistance|information)\b.*\.$", re.I
)
_FOLLOW_ON: Final = re.compile(
    r"(?:(?:can|could|would|do)\s+you|(?:is|are)\s+there|any|(?:how|where)\s+(?:can|do)\s+i)\b"
    r"(?!.*\b(?:also|then|too)\b)",
    re.I,
)
_ASKS: Final = re.compile(
    rf"^(?:(?:after|before|once) you )?{_VERB}|^(?:after|before) \w+ing\b|\b{_WISH}|\?$|[가-힣]",
    re.I,
)
_REFERS_BACK: Final = re.compile(
    r"^(?:\S+\s+){0,5}(?:its|their|his|her)\b|\b(?:it|them|those|the\s+(?:results?|output|above|same|first|top)"
    r"|(?:of|for|on|with|from|to|in|about|using|use)\s+(?:that|this|these)|that\s+is\s+in"
    r"|related(?! to)|resulting|obtained|retrieved|returned|generated|mentioned)\b"
    r"|(?<!\w)(?:그것|그걸|그거|이를|그\s|결과)",
    re.I,
)


@dataclass(frozen=True)
class Clause:
    text: str
    """As the user wrote it, less the joining words."""
    words: str
    """The text without numbers, paths and quoted values, which say nothing about who should act."""
    asks: bool = True
    """It is an order, a wish or a question, not a statement."""
    ordered: bool = False
    """An ordering word puts it after the clause before."""
    closing: bool = False
    """It is introduced as the next or last item of a list, which orders only an action."""
    refers_back: bool = False
    beside: bool = False
    """It is a further item of the clause before, as the second of "reviews and offers"."""


def analyse(request: str) -> tuple[Clause, ...]:
    """The request's clauses, in the order in which they are to be done."""
    text = normalize("NFC", request).strip()
    masked = _masked(text[:ANALYSED_CHARS])
    cuts = [
        found.span()
        for found in _BOUNDARY.finditer(masked)
        if not _BARE_VERB.search(masked, max(0, found.start() - 24), found.end())
    ]
    edges = [(0, 0), *cuts[: CLAUSES_MAX - 1], (len(text), len(text))]
    clauses: list[Clause] = []
    carried = ""
    for (_, start), (end, _) in pairwise(edges):
        lead_in = _FILLER.match(masked, start, end)
        assert lead_in
        carried += lead_in[0]
        body = slice(lead_in.end(), end)
        if re.search(r"[^\W\d]", text[body]):
            clause = _clause(text[body].strip(), masked[body].strip(), carried)
            if clauses and not carried and _leads_up_to(clauses[-1], clause):
                wish = clauses.pop()
                clause = replace(
                    wish,
                    text=f"{wish.text} {clause.text}",
                    words=f"{wish.words} {clause.words}",
                    asks=True,
                )
            clauses.append(clause)
            carried = ""
    return _in_order(clauses) or (Clause(text, text),)


def _masked(text: str) -> str:
    """The text with quotes and pasted material blanked out, character for character."""
    text = _LITERAL.sub(lambda literal: "\0" * len(literal[0]), text)
    pasted = _PASTED.search(text)
    if pasted and not _TASK_LIST.search(text, max(0, pasted.start() - 20), pasted.end()):
        return f"{text[: pasted.end() - 1]} ".ljust(
            len(text), "\0"
        )  # A line break would cut it off.
    return text


def _leads_up_to(first: Clause, second: Clause) -> bool:
    """As in "I need a hotel. Can you find one?", which is one task."""
    if _PREAMBLE.match(first.text) and first.text.count(". ") == 0:
        return second.text.startswith("Please")
    wishes = _OWN_WISH.match(first.text) and not first.text.endswith("?")
    return bool(wishes and _FOLLOW_ON.match(second.text))


def whole_of(clauses: Sequence[Clause]) -> Clause:
    """The clauses as one, for when a single agent takes them all."""
    words = "\n".join(clause.words for clause in clauses)
    return Clause(" ".join(clause.text for clause in clauses), words)


def _clause(text: str, masked: str, lead_in: str) -> Clause:
    return Clause(
        text=text,
        words=" ".join(_VALUE.sub(" ", masked).split()) or text,
        asks=bool(_ASKS.search(masked)),
        ordered=bool(_ORDERED.search(lead_in)),
        closing=bool(_CLOSING.search(lead_in)),
        refers_back=bool(_REFERS_BACK.search(masked)),
    )


def _in_order(clauses: list[Clause]) -> tuple[Clause, ...]:
    """Reads "after X, Y", "Y after X", "X before Y" and "before Y, X" as X, then Y."""
    result: list[Clause] = []
    for clause in clauses:
        last = result[-1] if result else None
        if last is None or clause.ordered:
            result.append(clause)
        elif _opens(last, _LATER) or (_trails(clause, last) and _EARLIER.match(clause.text)):
            result[-1:] = [replace(clause, ordered=last.ordered), replace(last, ordered=True)]
        else:
            follows = (
                _opens(last, _EARLIER)
                or _COMES_FIRST.search(last.text)
                or (_trails(clause, last) and _LATER.match(clause.text))
            )
            result.append(replace(clause, ordered=bool(follows)))
    return tuple(result)


def _opens(clause: Clause, word: re.Pattern[str]) -> bool:
    """It is the first half of a sentence that starts with the word."""
    return bool(word.match(clause.text)) and not clause.ordered and clause.text[-1] not in ".!?"


def _trails(clause: Clause, last: Clause) -> bool:
    return clause.text[0].islower() and last.text[-1] not in ".!?"
