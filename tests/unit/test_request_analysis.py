"""The planner's first stage: clauses and their order."""

import pytest

from dure.planner.analysis import CLAUSES_MAX, analyse


def outline(request):
    return [("> " if clause.ordered else "") + clause.text for clause in analyse(request)]


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("Get the news and check the weather", ["Get the news", "check the weather"]),
        ("Get the news, then send a mail", ["Get the news", "> send a mail"]),
        ("First lint it. After that, deploy it.", ["lint it.", "> deploy it."]),
        ("Deploy after you run the tests", ["after you run the tests", "> Deploy"]),
        ("Lint the code before you deploy", ["Lint the code", "> before you deploy"]),
        ("Before deploying, run the tests", ["run the tests", "> Before deploying"]),
        ("After running the tests, deploy it", ["After running the tests", "> deploy it"]),
        ("1. Get the news\n2. Check the weather", ["Get the news", "Check the weather"]),
        ("Buy salt and pepper", ["Buy salt and pepper"]),
        ("Find and fix the bug", ["Find and fix the bug"]),
        ('Translate "Stop. Then send it" for me', ['Translate "Stop. Then send it" for me']),
        ("Translate this: Send mail. Get news.", ["Translate this: Send mail. Get news."]),
        ("Translate this:\n\nSend mail. Get news.", ["Translate this:\n\nSend mail. Get news."]),
        ("Translate this:\r\nSend mail", ["Translate this:\r\nSend mail"]),
        ("I need the following:\n1. Get news", ["I need the following:", "Get news"]),
        ("Do these steps:\n- Get news\n- Send mail", ["Do these steps:", "Get news", "Send mail"]),
        ("뉴스를 요약하고 날씨도 알려줘", ["뉴스를 요약하고", "날씨도 알려줘"]),
        ("뉴스를 요약한 다음 메일로 보내줘", ["뉴스를 요약한 다음", "> 메일로 보내줘"]),
        ("뉴스를 요약하고 나서 메일로 보내줘", ["뉴스를 요약하고 나서", "> 메일로 보내줘"]),
        ("투자하고 싶어", ["투자하고 싶어"]),
        ("???", ["???"]),
    ],
)
def test_clauses_come_in_the_order_of_doing(request_, expected):
    assert outline(request_) == expected


def test_values_are_kept_in_the_text_but_not_searched_for():
    (clause,) = analyse("Review /srv/weather/app for 'news' from 2024-01-02")
    assert clause.words == "Review for from"
    assert "/srv/weather/app" in clause.text


def test_text_pasted_on_its_own_lines_is_not_searched_for():
    (clause,) = analyse("Summarize this:\n\nThe weather kept the bank closed.")
    assert clause.words == "Summarize this:"


def test_a_long_request_loses_no_text():
    clauses = analyse("Get the news. " * 5_000 + "The end")
    assert len(clauses) == CLAUSES_MAX
    assert sum(clause.text.count("news") for clause in clauses) == 5_000
