"""The start of one boto3 call: repairs it with what is remembered, and serializes it."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from .. import _memory as memory
from .._engine import Outcome, open_draft, repair_request, run_rules
from .._memory import Entry, Model
from .._request.blocks import Malformed
from .._request.values import Json
from .._settings import Settings
from . import log
from .operations import OPERATIONS, counted_in

NOTHING = Outcome({})


class Client:
    """What the guard keeps about one client. It holds no reference to the client."""

    events: Any = None
    # After a history that botocore refused, the next is likely to come from the same store.
    expects_stored_values = False

    def __init__(self, endpoint_url: str, serializer: Any) -> None:
        self.endpoint_url = endpoint_url
        self.serializer = serializer
        self.token = object()  # stands for this client in the memory


class FirstSend:
    # Defaults on the class keep a clean call from paying for them.
    http_request: Json  # botocore's; a resend replaces its body
    body: Any = None  # the first that the guard made
    has_repairs = False
    on_trial: Sequence[Entry] = ()
    _request: Json | None = None
    _outcome = NOTHING  # the latest repaired request; in report mode it is not sent
    _inherited = NOTHING  # repairs made before a body was read back
    _is_deep = _stands_aside = False

    def __init__(self, client: Client, settings: Settings, operation: Any, params: Json) -> None:
        self.operation = operation
        name = operation.name
        self.place = OPERATIONS[name] if name != "CountTokens" else counted_in(params)
        self._client = client
        self._settings = settings
        self._plan = settings.plans[self.place.format]
        self._params = self._given = params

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
            self.http_request = self._serialized(self._params)
            self._stand_aside()
        self.body = self.http_request["body"]
        return self.http_request

    def _repaired_params(self, recalls: bool = True) -> Json:
        params, place = self._params, self.place
        try:
            is_known = recalls and memory.knows(self._model(None))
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
            facts, self.on_trial = memory.recall(model, self._client.token, draft)
        except Malformed:
            return Outcome(request)
        if self.place.format.is_opaque and not facts:
            return Outcome(request)
        self._plan = plan.knowing(facts)
        return run_rules(draft, self._plan)

    def _use(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self.has_repairs = outcome.has_changes or self._inherited.has_changes

    def _stand_aside(self) -> None:
        self._stands_aside = True
        self._use(NOTHING)

    def _serialized(self, params: Json) -> Json:
        http_request: Json = self._client.serializer.serialize_to_request(params, self.operation)
        return http_request

    def _model(self, url: str | None) -> Model:
        """The model in this URL, or else the one that the caller named."""
        model_id = self._given.get("modelId")
        if url and "/model/" in url:
            model_id = unquote(url.partition("?")[0].rpartition("/model/")[2].rpartition("/")[0])
        model_id = model_id if isinstance(model_id, str) else ""
        return Model(self._client.endpoint_url, model_id, self.place.api)
