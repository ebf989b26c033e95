"""Requests in plain language. None repeats, so that no remembered embedding serves it."""

import random
from itertools import product

_TOWNS = "Busan Daegu Incheon Jeju Lima London Madrid Nairobi Osaka Oslo Paris Rome Seoul Sydney"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_HOURS = "morning noon afternoon evening night"
_SIDES = "north south east west central coastal"
_wanted = [
    f"{side} {town} {which} {day} {hour}"
    for side, town, which, day, hour in product(
        _SIDES.split(), _TOWNS.split(), ("on", "this", "next"), _DAYS.split(), _HOURS.split()
    )
]
random.Random(0).shuffle(_wanted)
_places = iter(_wanted)


def question():
    return f"What is the weather in {next(_places)}?"


def forecasts(clauses):
    return " Then ".join(f"give the weather forecast for {next(_places)}." for _ in range(clauses))


def with_pasted_text(chars):
    pasted = "We leave at dawn, cross the pass by noon and camp beside the lake. "
    asked = f"Give the weather forecast for {next(_places)}, given this plan:"
    return f"{asked}\n\n{pasted * (chars // len(pasted))}"
