"""The rest of one boto3 call: answers its rejections, then learns and reports."""

from collections.abc import Mapping
from typing import Any

from .. import _memory as memory
from .._engine import Outcome, open_draft, repair_request
from .._healing import MAX_RESENDS, Healing, Unhealed
from .._request.blocks import Malformed
from .._request.values import Json, dig
from .._rules.errors import Error, callers_path
from .._settings import Report
from . import log
from .first_send import NOTHING, FirstSend
from .operations import metadata_in

_INVALID, _DENIED = "validationexception", "accessdeniedexception"


class Call(FirstSend):
    is_sending_own = False  # the caller's own request, after a repaired one has failed
    # About the sends so far, and the last of them.
    sends = 0
    request_id: str | None = None
    url: str | None = None
    _healing: Healing | None = None
    _resends = 0
    _last_error = ""
    _is_from_wire = _was_undone = _is_finished = False

    @property
    def real_names(self) -> Mapping[str, str]:
        """The caller's tool names, by the aliases in the last send."""
        if self.is_sending_own or not self._settings.applies:
            return {}
        return {**self._inherited.real_names, **self._outcome.real_names}

    def allow_for_handlers(self) -> None:
        """A `before-call` handler may have changed the body, or the model in the URL."""
        if not (self.has_repairs and self._settings.applies):
            return
        if self.http_request["body"] is not self.body:
            self._start_from_wire()
        elif self._plan.facts and self._model(self.http_request["url"]) != self._model(None):
            self._plan = self._settings.plans[self.place.format]
            self._use(NOTHING)
            params = self._repaired_params(recalls=False)
            self.body = self.http_request["body"] = self._serialized(params)["body"]

    # Rejections

    def heal(self, failure: Json, is_late: bool = False) -> bool:
        """Answer a rejection. True if `http_request` now holds another body to send.

        `is_late` is for one inside a stream, when the caller has had time to change its request.
        """
        code, text = str(dig(failure, "Error", "Code")).lower(), dig(failure, "Error", "Message")
        if not is_rejection(failure) or self._stands_aside:
            return False
        if not (self._is_from_wire or self._body_is_ours(is_late)):
            self._start_from_wire()
        if self._stands_aside or not (healing := self._healing or self._start_healing()):
            return False
        applies = self._settings.applies
        answer = healing.answer(text, code == _DENIED, self._may_send_own)
        if self._resends == MAX_RESENDS:
            answer = Unhealed("the resends ran out")
        if not self.is_sending_own:
            self._last_error = text
        if isinstance(answer, Unhealed):
            self.is_sending_own = False
            if (code == _INVALID or answer.rule_off) and (applies or not self.has_repairs):
                self._give_up(answer)
            return False
        if applies:
            is_own = healing.is_sending_own
            params = self._params if is_own else self.place.params_with(self._params, answer)
            self.http_request["body"] = self._body_of(params)
            self.is_sending_own = is_own
            self._resends += 1
        self._use(healing.outcome)
        return applies

    def _start_healing(self) -> Healing | None:
        request = self._request = self._request or self.place.read(self._params)
        if request is not None:
            sent = self._outcome if self._outcome.has_changes else Outcome(request)
            self._healing = Healing(request, self._plan, sent, self._is_deep)
            if self.place.is_stream and not self.place.format.is_opaque:
                self._params = request  # the copy that the caller cannot add to
        return self._healing

    def _body_is_ours(self, is_late: bool) -> bool:
        """False if a later handler edited the body, or the caller has since edited its history.

        A resend must neither undo the first, which may be a redaction, nor pick up the second.
        """
        if not self._resends and self.http_request["body"] is not self.body:
            return False
        if not (is_late and self._settings.applies) or self.place.format.is_opaque:
            return True
        assert self._request is not None
        try:
            again = repair_request(self._request, self._plan, self._is_deep).request
            return bool(self._body_of(again) == self.body)
        except Exception:
            return False

    def _start_from_wire(self) -> None:
        self._is_from_wire, self._healing = True, None
        try:
            self._params = self.place.params_in(
                self.http_request["body"], self._model(None).model_id
            )
            found = self.place.read(self._params)
        except Exception:  # a handler has made it something else, such as a compressed body
            found = None
        ours, given = self._outcome.request, self._request or {}
        changed = [key for key in {*ours, *given} if ours.get(key) is not given.get(key)]
        self._was_undone = self.has_repairs and any(dig(found, k) != ours.get(k) for k in changed)
        self._inherited, self._outcome = self._outcome, NOTHING
        self._request, self._stands_aside = found, found is None

    def _may_send_own(self) -> bool:
        if self._is_from_wire or not self._settings.applies:
            return False
        try:
            self._serialized(self._params)
        except Exception:
            return False
        return True

    def _give_up(self, unhealed: Unhealed) -> None:
        model, path = self._model(self.url), None
        if self._outcome.draft and self._settings.applies:
            try:
                path = callers_path(Error(self._last_error), self._outcome.draft)
            except Malformed:
                path = None
        log.unhealed(unhealed, path and self.place.prefix + path, model.model_id, self.request_id)

    # The end

    def finish(self, succeeded: bool) -> None:
        """Learn, log and report. Only the first time counts, and nothing is raised."""
        if self._is_finished or not (self.has_repairs or self._healing or self.on_trial):
            return
        self._is_finished = True
        try:
            if succeeded and self._healing and self._resends:
                draft = open_draft(self._healing.request, self._plan)
                cures = self._healing.cures()
                memory.learn(self._model(self.url), self._client.token, draft, cures)
            elif succeeded and self._request:
                for entry in self.on_trial:
                    would = repair_request(self._request, self._plan.knowing(entry.facts))
                    if would.counts != self._outcome.counts:
                        memory.disprove(self._model(self.url), entry)
        except Exception:
            log.failure("could not remember a repair")
        if self.has_repairs:
            self._report(succeeded)

    def _report(self, succeeded: bool) -> None:
        outcomes, model_id = (self._inherited, self._outcome), self._given.get("modelId")
        model_id = model_id if isinstance(model_id, str) else ""
        on_repair, applies = self._settings.on_repair, self._settings.applies
        if not (on_repair or log.is_wanted(outcomes, model_id)):
            return
        was_sent = self.sends > 0 and not (self._was_undone and not self._resends)
        report = Report(
            self.operation.name,
            model_id,
            self._inherited.repairs(self.place.prefix) + self._outcome.repairs(self.place.prefix),
            applies and was_sent and not (succeeded and self.is_sending_own),
            succeeded,
            self.sends,
            self.request_id,
            metadata_in(self._given),
        )
        try:
            log.repaired(report, applies)
            if on_repair:
                on_repair(report)
        except Exception:
            log.failure("the on_repair callback raised")

    def _body_of(self, params: Json) -> Any:
        return (
            self.place.body_of(params) if self._is_from_wire else self._serialized(params)["body"]
        )


def is_rejection(failure: Json) -> bool:
    """Whether an error is a verdict on the request. Throttling, for one, is not."""
    code = str(dig(failure, "Error", "Code")).lower()
    return code in (_INVALID, _DENIED) and isinstance(dig(failure, "Error", "Message"), str)
