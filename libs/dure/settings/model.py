"""Every setting. `lease_s` is `DURE_LEASE_S` in the environment and `lease_s` in `dure.toml`."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec

from dure.events.errors import Invalid
from dure.events.limits import FILE_BYTES
from dure.events.subjects import OPERATOR, SAFE_TOKEN

Seconds = Annotated[float, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(ge=1)]


class ConfigError(Invalid):
    code = "bad_setting"


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    data: str = "~/.dure"
    namespace: str = "dure"
    principal: str = OPERATOR
    """Who the SDK's client speaks as on the bus."""

    nats_url: str = "nats://127.0.0.1:4222"
    """Several are separated by commas."""
    nats_creds: str | None = None
    nats_ca: str | None = None
    nats_cert: str | None = None
    nats_key: str | None = None
    stream_replicas: Count = 1
    stream_max_bytes: Count = 1024**3
    results_keep_s: Seconds = 7 * 86_400
    provision: bool = True
    """Whether services set up streams, consumers and tables themselves."""

    database_url: str | None = None
    """Omitted: SQLite under `data`."""
    database_pool: Annotated[int, msgspec.Meta(ge=4)] = 10

    url: str = "http://127.0.0.1:8420"
    host: str = "127.0.0.1"
    port: int | None = None
    token: str | None = None

    model: str | None = None
    model_url: str | None = None
    model_key: str | None = None
    classifier_model: str | None = None
    planner_model: str | None = None
    finalizer_model: str | None = None
    hub_model: str | None = None
    model_timeout_s: Seconds = 120.0
    model_max_tokens: Count = 4_096
    model_max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"

    embedding_model: str = "Xenova/all-MiniLM-L6-v2"
    """A model on Hugging Face, a folder, a model at `embedding_url`, or `none`."""
    embedding_url: str | None = None
    embedding_key: str | None = None
    write_examples: bool = False
    """Whether the hub has the chat model write example requests for each new card."""
    supervisor_prompt: str | None = None
    memory_url: str | None = None
    """An MCP server that holds remembered facts."""
    memory_key: str | None = None

    file_bytes: Count = FILE_BYTES
    rate_per_s: Count = 5_000
    """Submissions that one gateway takes from one principal."""
    backlog_max: Count = 100_000
    """Submissions waiting on the bus, above which the gateway answers 429."""
    keep_runs_s: Seconds | None = None
    keep_files_s: Seconds | None = None
    trace_url: str | None = None
    """A link to a trace viewer, with `{trace_id}` in it."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] = "json"

    lease_s: Seconds = 10.0
    attempts: Count = 3
    backoff_s: Seconds = 0.5
    backoff_max_s: Seconds = 30.0
    step_timeout_s: Seconds = 86_400.0
    """For one turn of one attempt, from its start."""
    offline_timeout_s: Seconds = 900.0
    """How long a step waits while no worker that could take it is online."""
    failures_max: Count = 3
    steps_max: Count = 20_000
    delegations_max: Count = 500
    delegation_depth: Count = 3
    turns_max: Count = 100

    capabilities: str = ""
    """What this worker's environment can do, separated by commas: `push,deploy`."""
    worker_slots: Count = 128
    """Steps that one worker runs at once, for each agent."""
    drain_s: Seconds = 30.0
    context_tokens: Count = 8_000

    def __post_init__(self) -> None:
        for name in ("namespace", "principal"):
            if not SAFE_TOKEN.fullmatch(getattr(self, name)):
                raise ConfigError(f"Set {name} to at most 64 letters, digits, '-' and '_'.")
        for name in ("token", "model_key", "embedding_key", "memory_key"):
            if key := getattr(self, name):
                msgspec.structs.force_setattr(self, name, _header_safe(name, key))

    @property
    def data_dir(self) -> Path:
        return Path(self.data).expanduser().absolute()

    @property
    def gateway_port(self) -> int:
        return self.port or urlsplit(self.url).port or 8420

    @property
    def token_file(self) -> Path:
        """Where a gateway that is given no token keeps the one it draws."""
        return self.data_dir / "token"

    @property
    def running_file(self) -> Path:
        """Where `dure up` leaves its addresses and credentials for the other commands."""
        return self.data_dir / "running.json"


def _header_safe(name: str, key: str) -> str:
    """A key read from a file ends in a newline, and HTTP clients quote a header they refuse."""
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"DURE_{name.upper()} holds a character that no key has. Copy it again.")
    return key
