"""Advice on a sample ledger, and an order that needs approval. All figures are made up."""

import csv
import json
import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from dure.sdk import Agent, Ask, Choice, Field, Task, agent
from dure.settings import load_settings

PER_USD = {"USD": 1, "KRW": 1_350}
ACCOUNTS = {"checking": "입출금", "savings": "저축"}
KINDS = {"stocks": "주식", "bonds": "채권", "crypto": "암호화폐"}
SAFER = re.compile(r"conservative|safe|cautious|less risk|보수|안전|안정", re.IGNORECASE)
BOLDER = re.compile(r"aggressive|riskier|more risk|bold|공격|과감", re.IGNORECASE)

ACCOUNT = Field(
    "account",
    choices=(Choice("checking", ("입출금",)), Choice("savings", ("저축", "예금"))),
)
CURRENCY = Field(
    "currency",
    choices=(Choice("USD", ("dollar", "달러")), Choice("KRW", ("won", "원", "원화"))),
)


class Mix(NamedTuple):
    english: str
    korean: str
    percents: tuple[int, int, int]
    """In the order of `KINDS`."""
    aversion: float

    def worth(self, asset: dict[str, str]) -> float:
        return float(asset["yearly_return"]) - self.aversion * float(asset["volatility"]) ** 2


MIXES = [
    Mix("conservative", "보수적", (25, 73, 2), 4.0),
    Mix("balanced", "균형적", (55, 38, 7), 0.9),
    Mix("aggressive", "공격적", (70, 15, 15), 0.05),
]


def rows(name: str) -> list[dict[str, str]]:
    with Path(__file__).with_name(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def worded(task: Task, english: str, korean: str) -> str:
    return korean if re.search("[가-힣]", task.request) else english


def money(amount: float, currency: str) -> str:
    return f"₩{amount:,.0f}" if currency == "KRW" else f"${amount:,.2f}"


def amounts(text: str) -> list[float]:
    """The agents answer in sentences, which a person can read too."""
    return [float(found.replace(",", "")) for found in re.findall(r"[₩$]([\d,]+(?:\.\d+)?)", text)]


def output_of(task: Task, name: str) -> str:
    return next(str(result.output) for result in task.results if result.agent == name)


def currency_of(text: str) -> str:
    return "KRW" if "₩" in text else "USD"


@agent(
    repeatable=True,
    produces=["balance"],
    examples=["What is my balance?", "How much money do I have?", "잔액 알려줘", "계좌 잔고 조회"],
)
def balance(task: Task) -> Ask | str:
    """Adds up the ledger to give an account's balance. 계좌 잔액을 조회합니다."""
    known = task.parameters | task.answers
    if not {"account", "currency"} <= known.keys():
        text = worded(
            task,
            "Which account (checking or savings), and in dollars or won?",
            "어느 계좌(입출금, 저축)를 어느 통화(달러, 원화)로 볼까요?",
        )
        return Ask(text, [ACCOUNT, CURRENCY])
    account, currency = known["account"], known["currency"]
    entries = [
        Decimal(row["amount_usd"]) for row in rows("ledger.csv") if row["account"] == account
    ]
    held = money(float(sum(entries) * PER_USD[currency]), currency)
    korean = f"{ACCOUNTS[account]} 계좌 잔액은 {held}입니다."
    return worded(task, f"Your {account} account holds {held}.", korean)


@agent(repeatable=True, produces=["prices"], examples=["Show today's prices", "오늘 시세 보여줘"])
def prices(task: Task) -> Ask | str:
    """Quotes today's market prices. 오늘의 시세를 조회합니다."""
    currency = (task.parameters | task.answers).get("currency")
    if not currency:
        text = worded(task, "Which currency for prices?", "시세는 어느 통화로 볼까요?")
        return Ask(text, [CURRENCY])
    quotes = {row["symbol"]: float(row["price_usd"]) for row in rows("market.csv")}
    rate = PER_USD[currency]
    return "\n".join(f"{symbol} {money(usd * rate, currency)}" for symbol, usd in quotes.items())


@agent(
    repeatable=True,
    consumes=["balance"],
    produces=["allocation"],
    tags=["conservative", "aggressive", "safer", "riskier", "risk", "보수적", "공격적", "안전"],
    examples=["Make it more conservative", "More aggressive, please", "더 보수적으로 해줘"],
)
def allocation(task: Task) -> str:
    """Splits a balance between asset classes to suit an appetite for risk. 자산 배분을 정합니다."""
    level = 1
    # A revised request has each follow-up on a line of its own.
    for line in [*task.memory, *task.request.splitlines()]:
        level = min(2, max(0, level + bool(BOLDER.search(line)) - bool(SAFER.search(line))))
    english, korean, percents, _ = MIXES[level]
    funds = output_of(task, "balance")
    lines = [
        f"- {worded(task, kind, KINDS[kind])} {percent}%: "
        + money(amounts(funds)[0] * percent / 100, currency_of(funds))
        for kind, percent in zip(KINDS, percents, strict=True)
    ]
    return "\n".join([worded(task, f"The mix is {english}:", f"{korean} 배분:"), *lines])


def adviser(kind: str) -> Agent:
    @agent(
        name=kind,
        description=f"Advises which {kind} to pick. {KINDS[kind]} 종목을 추천합니다.",
        repeatable=True,
        consumes=["allocation", "prices"],
        produces=[f"{kind}-advice"],
        examples=[f"Which {kind} do you recommend?", f"{KINDS[kind]} 추천해줘"],
    )
    def advise(task: Task) -> str:
        mix, quotes = output_of(task, "allocation"), output_of(task, "prices")
        style = next(style for style in MIXES if style.english in mix or style.korean in mix)
        assets = [row for row in rows("market.csv") if row["kind"] == kind]
        symbol = max(assets, key=style.worth)["symbol"]
        price = amounts(quotes.partition(symbol)[2])[0]
        units = int(amounts(mix)[list(KINDS).index(kind)] // price)
        cost = money(units * price, currency_of(quotes))
        english = f"Buy {units} {symbol} for {cost}, as the {style.english} pick."
        return worded(task, english, f"{style.korean} 선택: {symbol} {units}개 매수, {cost}")

    return advise


stocks, bonds, crypto = map(adviser, KINDS)


@agent(
    approval=True,
    consumes=[f"{kind}-advice" for kind in KINDS],
    examples=[
        "Invest my money",
        "Invest my savings",
        "Build me a portfolio and place the order",
        "내 돈을 투자해줘",
        "포트폴리오 짜서 주문해줘",
    ],
)
def order(task: Task) -> str:
    """Invests: places the order for a portfolio. 포트폴리오 투자 주문을 실행합니다."""
    trades = [output_of(task, kind) for kind in KINDS]
    number = task.idempotency_key[:8]
    book = load_settings().data_dir / "finance-orders.jsonl"
    book.parent.mkdir(parents=True, exist_ok=True)
    with book.open("a", encoding="utf-8") as file:
        print(json.dumps({"order": number, "trades": trades}, ensure_ascii=False), file=file)
    placed = worded(task, f"Order {number} is placed.", f"주문 {number} 완료.")
    return "\n".join([placed, *(f"- {trade}" for trade in trades)])
