"""One boto3 call, from its first repair to its report."""

from collections.abc import Mapping
from typing import Any

from .._engine import Outcome, Repair, best_answer, mend
from .._request.blocks import Json, dig
from .._settings import Report, Settings
from . import log, memory
from .operations import Envelope

CONTEXT_KEY = "_bedrock_guard"
MAX_RESENDS = 5

_INVALID, _DENIED = "validationexception", "accessdeniedexception"


class Call:
    # Defaults on the class keep a clean call from paying for them.
    http_request: Json
    endpoint: Any = None  # set once a stream is open, for a resend outside botocore's retry loop
    real_names: Mapping[str, str] = {}
    repairs: tuple[Repair, ...] = ()
    trial: memory.Trial | None = None
    _resends = 0

    def __init__(self, settings: Settings, endpoint_url: str, operation: Any, params: Json) -> None:
        """Repairs `params`, by assigning its top-level keys."""
        self.operation = operation
        self._settings = settings
        self._endpoint_url = endpoint_url
        self._original = Envelope(operation, params)
        self._plan, self._outcome = memory.mend_as_learned(
            endpoint_url, self._original.request, settings.plan
        )
        if not self._outcome.repairs:
            return
        self._original = Envelope(operation, dict(params))
        self._record(self._outcome)
        if settings.applies:
            repaired = self._original.params_with(self._outcome.request)
            for field in params.keys() - repaired.keys():
                del params[field]
            params.update(repaired)
        elif settings.on_repair and self._original.is_refused_by_botocore():
            self.finish()  # now, as no later event will come

    def heal(self, failure: Json) -> bool:
        """Answer a rejection. True if `http_request` now holds a better body to send."""
        code, error = str(dig(failure, "Error", "Code")).lower(), dig(failure, "Error", "Message")
        if code not in (_INVALID, _DENIED) or not isinstance(error, str):
            return False
        if self._settings.applies and not self._body_is_ours():
            self._original = self._original.as_sent(self.http_request["body"])
            self._outcome = Outcome(self._original.request)
        answer = best_answer(self._original.request, self._plan, self._outcome, error, True)
        # Plain denial of access says nothing about the request.
        if self.trial and not self.trial.recurs(error) and (answer or code == _INVALID):
            self.accepted()
        if answer is None or self._resends == MAX_RESENDS:
            return False
        if not answer.is_allowed:
            if answer.rule.timing == "off":  # by default, not by the user's choice
                log.rule_is_off(answer.rule.name, self._original.model_id)
            return False
        self._record(answer.outcome)
        if not self._settings.applies:
            return False

        self.http_request["body"] = self._original.body_with(answer.outcome.request)
        self._plan, self._outcome = answer.plan, answer.outcome
        self.trial = memory.Trial.following(self.trial, answer)
        self._resends += 1
        return True

    def accepted(self) -> None:
        """The error that the last resend answered has gone away."""
        if self.trial:
            memory.learn(self._endpoint_url, self._original.request, self.trial)
            self.trial = None

    def finish(self) -> None:
        repairs, self.repairs = self.repairs, ()
        if repairs and (on_repair := self._settings.on_repair):
            model_id, applied = self._original.model_id, self._settings.applies
            try:
                on_repair(Report(self.operation.name, model_id, repairs, applied))
            except Exception:
                log.failure("the on_repair callback raised")

    def _record(self, outcome: Outcome) -> None:
        repairs = self._original.located(outcome.repairs)
        if known := set(self.repairs):
            repairs = tuple(each for each in repairs if each not in known)
        log.repairs(repairs, self._original.model_id, self._settings.applies)
        self.repairs += repairs
        if self._settings.applies and outcome.real_names:
            self.real_names = {**self.real_names, **outcome.real_names}

    def _body_is_ours(self) -> bool:
        """False if a later handler edited the request, or the caller has since edited its history.

        A resend must neither undo the first, which may be a redaction, nor pick up the second.
        """
        try:
            expected = mend(self._original.request, self._plan, may_alias=True).request
            return bool(self._original.body_with(expected) == self.http_request["body"])
        except Exception:
            return False
