"""Finds the request in an operation's parameters or HTTP body, and puts a repaired one back."""

import json
from base64 import b64decode
from typing import Any

from .._formats.anthropic import ANTHROPIC, read_body, write_body
from .._formats.converse import CONVERSE, decode_blobs
from .._request import exact_json
from .._request.draft import Draft
from .._request.format import Format
from .._request.values import Json, Keys, dig, with_value, without


class Place:
    """Where one kind of request stands in an operation's parameters."""

    def __init__(self, format: Format, keys: Keys, api: str, is_stream: bool = False) -> None:
        self.format = format
        self.keys = keys
        self.api = api  # operations with the same name here share what is learned
        self.is_stream = is_stream
        # Paths point into the parameters, or else into the body.
        self.prefix = "" if format.is_opaque else "".join(f"{key}." for key in keys)

    def read(self, params: Json) -> Json | None:
        """None if there is nothing that the guard knows how to read."""
        found = dig(params, *self.keys) if self.keys else params
        if self.format.is_opaque:
            return read_body(found)
        if self.keys:
            return {**found, "modelId": params.get("modelId")} if isinstance(found, dict) else None
        if self.is_stream and isinstance(messages := params.get("messages"), list):
            return {**params, "messages": messages[:]}  # callers add to it before they read
        return params

    def params_with(self, params: Json, request: Json) -> Json:
        if self.format.is_opaque:
            return with_value(params, self.keys, write_body(request, bytes))
        return with_value(params, self.keys, without(request, "modelId")) if self.keys else request

    def params_in(self, body: bytes | str, model_id: str) -> Json:
        """Read an HTTP body back."""
        if self.keys == ("body",):
            return {"modelId": model_id, "body": body}
        params: Json = {**exact_json.loads(body), "modelId": model_id}
        if self.format.is_opaque:
            return with_value(params, self.keys, b64decode(dig(params, *self.keys)))
        draft = Draft(dig(params, *self.keys), self.format, (), {})
        list(decode_blobs([draft.system, *draft.messages()]))
        return params

    def body_of(self, params: Json) -> bytes:
        """The reverse of `params_in`. Unlike botocore's serializer, it keeps unknown keys."""
        if self.keys == ("body",):
            return bytes(params["body"])
        return exact_json.dumps(without(params, "modelId")).encode()


OPERATIONS = {
    "Converse": Place(CONVERSE, (), "Converse"),
    "ConverseStream": Place(CONVERSE, (), "Converse", is_stream=True),
    "InvokeModel": Place(ANTHROPIC, ("body",), "InvokeModel"),
    "InvokeModelWithResponseStream": Place(ANTHROPIC, ("body",), "InvokeModel", is_stream=True),
    "CountTokens": Place(CONVERSE, ("input", "converse"), "CountTokens"),
}
_COUNTING_A_BODY = Place(ANTHROPIC, ("input", "invokeModel", "body"), "CountTokens of a body")


def counted_in(params: Json) -> Place:
    """CountTokens takes either kind of request."""
    return _COUNTING_A_BODY if dig(params, "input", "invokeModel") else OPERATIONS["CountTokens"]


def metadata_in(params: Json) -> dict[str, str]:
    """The call's `requestMetadata`, which InvokeModel takes as JSON text."""
    metadata: Any = params.get("requestMetadata")
    try:
        return dict(json.loads(metadata) if isinstance(metadata, str) else metadata or {})
    except (TypeError, ValueError):
        return {}
