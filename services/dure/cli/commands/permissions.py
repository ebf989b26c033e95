"""`dure permissions`."""

import re
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from dure.cli import logins
from dure.cli.options import AgentPaths, Json, Several
from dure.cli.output import print_json, say
from dure.events.cards import RESERVED_NAMES, Card, Profile
from dure.events.errors import Invalid
from dure.events.subjects import OPERATOR, SAFE_TOKEN, Subjects, agent_token
from dure.settings import Settings, load_settings


def permissions(
    *, caller: Several = (), agent: Several = (), agents: AgentPaths = (), json: Json = False
) -> None:
    """Print NATS users and their permissions, for the server's configuration to include.

    There are always `admin`, `service` and `operator`. Each `--agents` path gets the user
    `worker-NAME`, for the agents that it defines now and the capabilities in DURE_CAPABILITIES.
    The server reads each password from NATS_PASSWORD_USER in its environment.

    Parameters
    ----------
    caller
        A principal that submits over the bus. Repeatable.
    agent
        An agent as NAME or NAME@VERSION. It gets the user `agent-NAME`. Repeatable.
    """
    settings = load_settings()
    subjects = Subjects(settings.namespace)
    users = [
        ("admin", logins.admin(subjects)),
        ("service", logins.service(subjects)),
        (OPERATOR, logins.operator(subjects)),
        *((name, logins.caller(subjects, name)) for name in dict.fromkeys(caller)),
    ]
    for login, cards in _workers(agent, agents).items():
        profiles = [(card.name, _profile(card, settings)) for card in cards]
        users.append((login, logins.worker(subjects, login, profiles)))
    _check([login for login, _ in users])
    if json:
        print_json(dict(users))
    else:
        say(logins.server_config(dict(users)))


def _workers(named: tuple[str, ...], paths: tuple[Path, ...]) -> dict[str, list[Card]]:
    workers: dict[str, list[Card]] = defaultdict(list)
    for given in named:
        name, _, version = given.partition("@")
        if not name:
            raise Invalid(f"--agent {given!r} has no name. Write NAME or NAME@VERSION.")
        login = f"agent-{agent_token(name).removeprefix('=')}"
        workers[login].append(Card(name, version=version or "1"))
    for path in paths:
        login = f"worker-{re.sub(r'[^A-Za-z0-9_-]', '_', path.resolve().stem)}"
        if login in workers:
            raise Invalid(f"Two --agents paths would share the user {login!r}. Rename one.")
        workers[login] = _cards_in(path)
    return workers


def _cards_in(path: Path) -> list[Card]:
    from dure.sdk import Agent
    from dure.worker.sources import Sources

    with closing(Sources([path])) as sources:
        entries, problems = sources.load()
    if problems or not entries:
        raise Invalid("\n".join(problems) or f"There is no agent in {path}.")
    found = (entry.agent for entry in entries.values())
    return [each.card if isinstance(each, Agent) else each.card() for each in found]


def _profile(card: Card, settings: Settings) -> Profile:
    if card.name in RESERVED_NAMES:
        raise Invalid(f"The name {card.name!r} is Dure's own. Its service hosts it.")
    return Profile.of(card, settings.capabilities)


def _check(names: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not SAFE_TOKEN.fullmatch(name):
            raise Invalid(f"The user {name!r} must have 1 to 64 letters, digits, '-' and '_'.")
        if (variable := logins.password_variable(name)) in seen:
            raise Invalid(f"The name {name!r} is taken by {seen[variable]!r}. Choose another.")
        seen[variable] = name
