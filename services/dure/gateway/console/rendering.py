"""Turns templates into pages. Everything is escaped, and the policy allows no inline code."""

import re
import time
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, Final
from urllib.parse import quote, urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from rich.cells import cell_len, set_cell_size
from starlette.requests import Request
from starlette.responses import HTMLResponse

from dure.events.base import encode
from dure.events.phrasing import STAGE_LABELS, duration
from dure.events.reports import StepTimeline
from dure.events.values import excerpt
from dure.gateway.responses import PRIVATE

_SHOWN_CHARS: Final = 50_000
_HEADERS: Final = PRIVATE | {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
}


def _ago(at: float) -> str:
    gone = time.time() - at
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60)):
        if abs(gone) >= size:
            return (
                f"{gone // size:.0f} {unit} ago" if gone > 0 else f"in {-gone // size:.0f} {unit}"
            )
    return "just now" if gone > -1 else "within a minute"


def _shown(value: Any) -> str:
    text = value if isinstance(value, str) else msgspec.json.format(encode(value)).decode()
    return excerpt(text, _SHOWN_CHARS)


def _fit(text: str, cells: int) -> str:
    """SVG text does not cut itself short. Hangul takes two cells."""
    return text if cell_len(text) <= cells else set_cell_size(text, cells - 1).rstrip() + "…"


def _sentence(text: str) -> Markup:
    """Dure's sentences put commands in backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text)))


def _label(step: StepTimeline) -> str:
    return STAGE_LABELS.get(step.role) or step.title or step.id


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("dure.gateway.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # No HTML passes through, and no image: fetching one would tell its host who reads what.
    markdown = MarkdownIt("js-default", {"breaks": True}).disable("image")
    environment.filters |= {
        "ago": _ago,
        "duration": duration,
        "fit": _fit,
        "grouped": "{:,}".format,
        "iso": lambda at: datetime.fromtimestamp(at, UTC).isoformat(),
        "label": _label,
        "markdown": lambda text: Markup(markdown.render(excerpt(text, _SHOWN_CHARS))),
        "segment": partial(quote, safe=""),
        "sentence": _sentence,
        "shown": _shown,
    }
    return environment


def link(request: Request, **changes: object) -> str:
    """This page's address with some of its query changed. None takes a parameter out."""
    query = {**request.query_params, **changes}
    kept = {name: value for name, value in query.items() if value is not None}
    return f"{quote(request.scope['path'])}?{urlencode(kept)}"


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    page = _environment().get_template(template).render(link=partial(link, request), **values)
    return HTMLResponse(page.encode(errors="replace"), status, _HEADERS)
