"""Converts between an operation's parameters, the Converse request in them, and an HTTP body."""

import json
from dataclasses import replace
from typing import Any

from botocore.serialize import create_serializer
from botocore.validate import ParamValidator

from .._engine import Repair
from .._request.blocks import Json, dig, without


class Envelope:
    """CountTokens holds its request in `input.converse`. The others' parameters are the request."""

    __slots__ = ("_from_wire", "_nested", "operation", "params", "request")

    def __init__(self, operation: Any, params: Json, from_wire: bool = False) -> None:
        self.operation = operation
        self.params = self.request = params
        self._from_wire = from_wire
        self._nested = operation.name == "CountTokens"
        if self._nested:
            inner = dig(params, "input", "converse")
            self.request = {**inner, "modelId": self.model_id} if isinstance(inner, dict) else {}

    @property
    def model_id(self) -> str:
        model_id = self.params.get("modelId")
        return model_id if isinstance(model_id, str) else ""

    def as_sent(self, body: bytes) -> "Envelope":
        """The same call, read back from its body. Blobs stay in base64."""
        return Envelope(self.operation, {**json.loads(body), "modelId": self.model_id}, True)

    def params_with(self, request: Json) -> Json:
        if not self._nested:
            return request
        converse = without(request, "modelId")
        return {**self.params, "input": {**self.params["input"], "converse": converse}}

    def body_with(self, request: Json) -> bytes:
        params = self.params_with(request)
        if self._from_wire:
            return json.dumps(without(params, "modelId")).encode()
        serializer = create_serializer(self.operation.metadata["protocol"], False)
        body: bytes = serializer.serialize_to_request(params, self.operation)["body"]
        return body

    def located(self, repairs: tuple[Repair, ...]) -> tuple[Repair, ...]:
        """The repairs, with paths into the parameters."""
        if not self._nested:
            return repairs
        return tuple(replace(each, path=f"input.converse.{each.path}") for each in repairs)

    def is_refused_by_botocore(self) -> bool:
        return bool(ParamValidator().validate(self.params, self.operation.input_shape).has_errors())
