"""`dure schemas`."""

from pathlib import Path

import msgspec

from dure.cli.options import Json
from dure.cli.output import print_json, say
from dure.events.base import encode
from dure.events.errors import Invalid
from dure.gateway.asyncapi import asyncapi, json_schemas
from dure.gateway.openapi import openapi
from dure.gateway.routes import ENDPOINTS
from dure.settings import load_settings


def schemas(folder: Path = Path("schemas"), /, *, json: Json = False) -> None:
    """Write the OpenAPI and AsyncAPI documents, and a JSON Schema for each main message.

    Parameters
    ----------
    folder
        Where the files go. With --json they are printed instead, as one object by file name.
    """
    documents = {
        "openapi.json": openapi(ENDPOINTS),
        "asyncapi.json": asyncapi(load_settings().namespace),
        **{f"{name}.schema.json": schema for name, schema in json_schemas().items()},
    }
    if json:
        return print_json(documents)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, document in documents.items():
            (folder / name).write_bytes(msgspec.json.format(encode(document)) + b"\n")
    except OSError as error:
        raise Invalid(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None
    return say("\n".join(str(folder / name) for name in documents))
