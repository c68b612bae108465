"""One boto3 call, from its first repair to its report."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from botocore.serialize import create_serializer

from ..engine import Outcome, Repair, best_answer, mend
from ..history.blocks import Json, dig, without
from ..settings import Report, Settings
from . import log, memory

CONTEXT_KEY = "_bedrock_guard"
MAX_RESENDS = 5

_INVALID, _DENIED = "validationexception", "accessdeniedexception"


class Call:
    # Defaults on the class keep a clean call from paying for them.
    endpoint: Any = None
    http_request: Json
    real_names: Mapping[str, str] = {}
    repairs: tuple[Repair, ...] = ()
    _resends = 0
    trial: memory.Trial | None = None
    _from_wire = False

    def __init__(self, settings: Settings, endpoint_url: str, operation: Any, params: Json) -> None:
        self.settings = settings
        self.operation = operation
        self._endpoint_url = endpoint_url
        self._params = params
        self._nested = operation.name == "CountTokens"
        self._request = self._unwrap(params) if self._nested else params
        self._plan, self._outcome = memory.mend_as_learned(
            endpoint_url, self._request, settings.plan
        )
        if self._outcome.repairs:
            self._params = dict(params)
            self._request = self._unwrap(self._params)
            self._adopt(self._outcome)
            if settings.applies:
                repaired = self._wrap(self._outcome.request)
                for field in params.keys() - repaired.keys():
                    del params[field]
                params.update(repaired)

    def heal(self, failure: Json) -> bool:
        """Answer a rejection. True if `http_request` now holds a better body to send."""
        code, error = str(dig(failure, "Error", "Code")).lower(), dig(failure, "Error", "Message")
        if code not in (_INVALID, _DENIED) or not isinstance(error, str):
            return False
        if self.settings.applies and not self._from_wire and not self._body_is_ours():
            self._start_over_from_wire()
        answer = best_answer(self._request, self._plan, self._outcome, error, may_alias=True)
        # Plain denial of access says nothing about the request.
        if self.trial and not self.trial.recurs(error) and (answer or code == _INVALID):
            self.accepted()
        if answer is None or self._resends == MAX_RESENDS:
            return False
        if not answer.is_allowed:
            if answer.rule.timing == "off":  # by default, not by the user's choice
                log.rule_is_off(answer.rule.name, self.model_id)
            return False
        self._adopt(answer.outcome)
        if not self.settings.applies:
            return False

        self.http_request["body"] = self._body(answer.outcome.request)
        self._plan, self._outcome = answer.plan, answer.outcome
        self.trial = memory.Trial.following(self.trial, answer)
        self._resends += 1
        return True

    def accepted(self) -> None:
        """The error that the last resend answered has gone away."""
        if self.trial:
            memory.learn(self._endpoint_url, self._request, self.trial)
            self.trial = None

    def finish(self) -> None:
        repairs, self.repairs = self.repairs, ()
        if repairs and self.settings.on_repair:
            try:
                self.settings.on_repair(
                    Report(self.operation.name, self.model_id, repairs, self.settings.applies)
                )
            except Exception:
                log.failure("the on_repair callback raised")

    @property
    def model_id(self) -> str:
        model_id = self._params.get("modelId")
        return model_id if isinstance(model_id, str) else ""

    def _adopt(self, outcome: Outcome) -> None:
        repairs = outcome.repairs
        if self._nested:
            repairs = tuple(replace(each, path=f"input.converse.{each.path}") for each in repairs)
        if known := set(self.repairs):
            repairs = tuple(each for each in repairs if each not in known)
        log.repairs(repairs, self.model_id, self.settings.applies)
        self.repairs += repairs
        if self.settings.applies and outcome.real_names:
            self.real_names = {**self.real_names, **outcome.real_names}

    def _unwrap(self, params: Json) -> Json:
        if not self._nested:
            return params
        request = dig(params, "input", "converse")
        return {**request, "modelId": params.get("modelId")} if isinstance(request, dict) else {}

    def _wrap(self, request: Json) -> Json:
        if not self._nested:
            return request
        converse = without(request, "modelId")
        return {**self._params, "input": {**self._params["input"], "converse": converse}}

    def _body(self, request: Json) -> bytes:
        params = self._wrap(request)
        if self._from_wire:
            return json.dumps(without(params, "modelId")).encode()
        serializer = create_serializer(self.operation.metadata["protocol"], False)
        body: bytes = serializer.serialize_to_request(params, self.operation)["body"]
        return body

    def _body_is_ours(self) -> bool:
        """False if a later handler edited the request, or the caller has since edited its history.

        A resend must neither undo the first, which may be a redaction, nor pick up the second.
        """
        try:
            expected = mend(self._request, self._plan, may_alias=True).request
            return bool(self._body(expected) == self.http_request["body"])
        except Exception:
            return False

    def _start_over_from_wire(self) -> None:
        self._params = {**json.loads(self.http_request["body"]), "modelId": self.model_id}
        self._request = self._unwrap(self._params)
        self._outcome = Outcome(self._request)
        self._from_wire = True
