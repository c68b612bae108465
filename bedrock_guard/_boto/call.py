"""One boto3 call, from its first repair to its report."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from .._engine import Outcome, open_draft, repair_request, run_rules
from .._healing import MAX_RESENDS, Healing, Unhealed
from .._memory import MEMORY, Model
from .._request.blocks import Malformed
from .._request.values import Json, dig
from .._rules.errors import Error, callers_path
from .._settings import Report, Settings
from . import log
from .operations import metadata_in, place_in

_INVALID, _DENIED = "validationexception", "accessdeniedexception"
_NOTHING = Outcome({})


class Client:
    """What the guard keeps about one client. It holds no reference to the client."""

    events: Any = None
    # After a history that botocore refused, the next is likely to come from the same store.
    expects_stored_values = False

    def __init__(self, endpoint_url: str, serializer: Any) -> None:
        self.endpoint_url = endpoint_url
        self.serializer = serializer
        self.token = object()  # stands for this client in the memory


class Call:
    # Defaults on the class keep a clean call from paying for them.
    http_request: Json  # botocore's; a resend replaces its body
    body: Any = None  # the first that the guard made
    has_repairs = False
    is_sending_own = False  # the caller's own request, after a repaired one has failed
    # About the sends so far, and the last of them.
    sends = 0
    request_id: str | None = None
    url: str | None = None
    _request: Json | None = None
    _outcome = _NOTHING  # the latest repaired request; in report mode it is not sent
    _inherited: tuple[Outcome, ...] = ()  # repairs made before a body was read back
    _healing: Healing | None = None
    _resends = 0
    _last_error = ""
    _is_deep = _is_from_wire = _was_undone = _stands_aside = _is_finished = False

    def __init__(self, client: Client, settings: Settings, operation: Any, params: Json) -> None:
        self.operation = operation
        self.place = place_in(operation.name, params)
        self._client = client
        self._settings = settings
        self._plan = settings.plans[self.place.format]
        self._params = self._given = params

    @property
    def real_names(self) -> Mapping[str, str]:
        """The caller's tool names, by the aliases in the last send."""
        if self.is_sending_own or not (self.has_repairs and self._settings.applies):
            return {}
        return {a: name for each in self._outcomes() for a, name in each.real_names.items()}

    # The first send

    def serialize(self) -> Json:
        """botocore's request dict for the repaired request. Raises only botocore's own errors."""
        client = self._client
        for self._is_deep in (True,) if client.expects_stored_values else (False, True):
            params = self._repaired_params()
            try:
                self.http_request = client.serializer.serialize_to_request(params, self.operation)
            except Exception:
                continue  # its validator has walked every value, which a clean call is spared
            if self._is_deep:
                client.expects_stored_values = self.has_repairs
            break
        else:
            try:
                self.http_request = self._serialized(self._params)
            except Exception:
                self.finish(succeeded=False)
                raise
            self._stand_aside()
        self.body = self.http_request["body"]
        return self.http_request

    def _repaired_params(self, recalls: bool = True) -> Json:
        params, place = self._params, self.place
        try:
            model_id = params.get("modelId")
            is_known = (
                recalls
                and isinstance(model_id, str)
                and MEMORY.knows((self._client.endpoint_url, model_id, place.api))
            )
            if self._stands_aside or (place.format.is_opaque and not is_known):
                return params
            request = self._request = place.read(params)
            if request is None:
                return params
            if is_known:
                outcome = self._as_remembered(request)
            else:
                outcome = repair_request(request, self._plan, self._is_deep)
            if outcome.runs or self.has_repairs:
                self._use(outcome)
                if self._settings.applies and self.has_repairs:
                    return place.params_with(params, outcome.request)
        except Exception:
            log.failure("could not repair a request, and sent it as it was")
            self._stand_aside()
        return params

    def _as_remembered(self, request: Json) -> Outcome:
        model, plan = self._model(None), self._settings.plans[self.place.format]
        try:
            draft = open_draft(request, plan, self._is_deep)
            facts = MEMORY.recall(model, self._client.token, draft)
            refused = MEMORY.refused_blocks(model, draft) if facts else 0
        except Malformed:
            return Outcome(request)
        if self.place.format.is_opaque and not facts:
            return Outcome(request)
        self._plan = plan.knowing(facts)
        return run_rules(draft, self._plan, refused)

    def allow_for_handlers(self) -> None:
        """A `before-call` handler may have changed the body, or the model in the URL."""
        if not (self.has_repairs and self._settings.applies):
            return
        if self.http_request["body"] is not self.body:
            self._start_from_wire()
        elif self._plan.facts and self._model(self.http_request["url"]) != self._model(None):
            self._plan = self._settings.plans[self.place.format]
            self._use(_NOTHING)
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
        if not (healing := self._healing or self._start_healing()):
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
                self._give_up(healing, answer)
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
            try:
                draft = open_draft(request, self._plan)
                refused = MEMORY.refused_blocks(self._model(self.url), draft)
            except Malformed:
                refused = 0
            sent = self._outcome if self._outcome.has_changes else Outcome(request)
            self._healing = Healing(request, self._plan, sent, self._is_deep, refused)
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
        refused = self._outcome.draft.refused_blocks if self._outcome.draft else 0
        try:
            again = repair_request(self._request, self._plan, self._is_deep, refused).request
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
        self._inherited, self._outcome = (self._outcome,), _NOTHING
        self._request, self._stands_aside = found, found is None

    def _may_send_own(self) -> bool:
        if self._is_from_wire or not self._settings.applies:
            return False
        try:
            self._serialized(self._params)
        except Exception:
            return False
        return True

    def _give_up(self, healing: Healing, unhealed: Unhealed) -> None:
        model, path = self._model(self.url), None
        if unhealed.is_about_upload and self._settings.applies:
            MEMORY.note_refused_upload(model, healing.draft_sent())
        if self._outcome.draft and self._settings.applies:
            try:
                path = callers_path(Error(self._last_error), self._outcome.draft)
            except Malformed:
                path = None
        log.unhealed(unhealed, path and self.place.prefix + path, model.model_id, self.request_id)

    # The end

    def finish(self, succeeded: bool) -> None:
        """Learn, log and report. Only the first time counts, and nothing is raised."""
        if self._is_finished or not (self.has_repairs or self._healing):
            return
        self._is_finished = True
        try:
            if succeeded and self._healing and self._resends:
                draft = open_draft(self._healing.request, self._plan)
                lessons = self._healing.lessons()
                MEMORY.learn(self._model(self.url), self._client.token, draft, lessons)
        except Exception:
            log.failure("could not remember a repair")
        if self.has_repairs:
            self._report(succeeded)

    def _report(self, succeeded: bool) -> None:
        was_sent = self.sends > 0 and not (self._was_undone and not self._resends)
        applied = self._settings.applies and was_sent and not (succeeded and self.is_sending_own)
        outcomes, prefix = self._outcomes(), self.place.prefix
        report = Report(
            self.operation.name,
            self._model(None).model_id,
            tuple(each for outcome in outcomes for each in outcome.repairs(prefix))
            if self._settings.on_repair
            else (),
            applied,
            succeeded,
            self.sends,
            self.request_id,
            metadata_in(self._given),
        )
        try:
            log.repaired(report, outcomes, prefix, self._settings.applies)
            if self._settings.on_repair:
                self._settings.on_repair(report)
        except Exception:
            log.failure("the on_repair callback raised")

    def _use(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self.has_repairs = any(each.has_changes for each in self._outcomes())

    def _outcomes(self) -> tuple[Outcome, ...]:
        return (*self._inherited, self._outcome)

    def _stand_aside(self) -> None:
        self._stands_aside = True
        self._use(_NOTHING)

    def _serialized(self, params: Json) -> Json:
        http_request: Json = self._client.serializer.serialize_to_request(params, self.operation)
        return http_request

    def _body_of(self, params: Json) -> Any:
        return (
            self.place.body_of(params) if self._is_from_wire else self._serialized(params)["body"]
        )

    def _model(self, url: str | None) -> Model:
        """The model in this URL, or else the one that the caller named."""
        model_id = self._given.get("modelId")
        if url and "/model/" in url:
            model_id = unquote(url.partition("?")[0].rpartition("/model/")[2].rpartition("/")[0])
        model_id = model_id if isinstance(model_id, str) else ""
        return Model(self._client.endpoint_url, model_id, self.place.api)


def is_rejection(failure: Json) -> bool:
    """Whether an error is a verdict on the request. Throttling, for one, is not."""
    code = str(dig(failure, "Error", "Code")).lower()
    return code in (_INVALID, _DENIED) and isinstance(dig(failure, "Error", "Message"), str)
