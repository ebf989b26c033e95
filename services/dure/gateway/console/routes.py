"""The console's addresses, and signing in and out."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from dure.gateway.access import SESSION_S, Unauthorized
from dure.gateway.console.pages import PAGES, Page
from dure.gateway.core import Gateway
from dure.gateway.endpoints import SESSION_COOKIE, Call, bearer, identify
from dure.gateway.inputs import read_path
from dure.gateway.responses import problem_of


class _Assets(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        """Checked on each use, so that an upgrade never leaves a browser with old scripts."""
        response = super().file_response(*args, **kwargs)
        response.headers["cache-control"] = "no-cache"
        return response


def console_routes(gateway: Gateway) -> list[BaseRoute]:
    return [
        *(Route(path, partial(_show, gateway, page)) for path, page in PAGES.items()),
        Route("/signin", _ask_for_key),
        Route("/session", partial(_change_session, gateway), methods=["POST", "DELETE"]),
        Mount("/static", _Assets(directory=Path(__file__).with_name("static"))),
    ]


def _render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    from dure.gateway.console.rendering import render  # Jinja and Markdown are slow to import.

    return render(request, template, status, **values)


async def _show(
    gateway: Gateway, build: Callable[..., Awaitable[Page | Response]], request: Request
) -> Response:
    try:
        caller = await identify(gateway, request)
        caller.require("caller")
        page = await build(Call(gateway, caller, request), **read_path(request))
    except Unauthorized:
        here = request.scope["raw_path"] + b"?" + request.scope["query_string"]
        return RedirectResponse(f"/signin?{urlencode({'next': here.rstrip(b'?')})}", 303)
    except Exception as error:
        problem = problem_of(error)
        title = HTTPStatus(problem.status).phrase
        return _render(request, "problem.html", problem.status, title=title, problem=problem)
    if isinstance(page, Response):
        return page
    template, values = page
    return _render(request, template, caller=caller, namespace=gateway.settings.namespace, **values)


async def _ask_for_key(request: Request) -> Response:
    wanted = request.query_params.get("next", "")
    on_this_site = re.fullmatch(r"/(\w[!-~]*|\?[!-~]*)", wanted)
    return _render(request, "signin.html", next=wanted if on_this_site else "/")


async def _change_session(gateway: Gateway, request: Request) -> Response:
    """No other site can do either: one needs a header and the other a method that forms lack."""
    response = Response(status_code=204)
    if request.method == "DELETE":
        response.delete_cookie(SESSION_COOKIE)
        return response
    token = bearer(request) or ""
    (await gateway.authenticate(token)).require("caller")
    response.set_cookie(
        SESSION_COOKIE,
        gateway.keyring.session(token),
        max_age=SESSION_S,
        secure=request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return response
