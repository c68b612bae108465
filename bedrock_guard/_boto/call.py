"""The state of one boto3 call, and where each operation keeps its request."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from .._options import Options
from .._request.values import Json, Keys, dig

if TYPE_CHECKING:
    from .._healing.memory import Entry
    from .._healing.sends import Healing
    from .streams import Opening


class Operation(NamedTuple):
    keys: Keys  # the way from the parameters to the request
    api: str  # operations with the same name here share what is learned
    is_body: bool = False  # JSON text, which costs more to read than boto3's whole call
    stream_key: str | None = None  # in the reply


OPERATIONS = {
    "Converse": Operation((), "Converse"),
    "ConverseStream": Operation((), "Converse", stream_key="stream"),
    "InvokeModel": Operation(("body",), "InvokeModel", is_body=True),
    "InvokeModelWithResponseStream": Operation(("body",), "InvokeModel", True, "body"),
    "CountTokens": Operation(("input", "converse"), "CountTokens"),
}
_COUNTING_A_BODY = Operation(("input", "invokeModel", "body"), "CountTokens of a body", True)


class Result(NamedTuple):
    """How one attempt ended. A stream that opens with an error has both."""

    reply: Any
    error: Exception | None


class Call:
    def __init__(self, name: str, given: Json, options: Options, client: Any) -> None:
        self.name = name  # of the operation
        counts_a_body = "input" in given and dig(given, "input", "invokeModel")
        self.operation = _COUNTING_A_BODY if counts_a_body else OPERATIONS[name]
        self.callers_params = given  # as the caller passed them
        self.attempt_params = given  # the copy of them that this attempt began with
        self.options = options
        self.client = client
        self.is_deferred = False  # whether the repair waits for handlers on less specific names
        # The arguments as the guard first saw them, after any earlier handlers.
        self.first_params: Json | None = None
        self.doubts: set[int] | None = None  # the scan's, if it has run
        # What to send, once there is anything to repair.
        self.healing: Healing | None = None
        self.on_trial: list[Entry] = []  # expired lessons, which this call may disprove
        self.sends = 0
        self.result: Result  # of the latest attempt, and in the end what the caller gets
        self.http_request: Any = None  # the last that this attempt has sent
        self.opening: Opening | None = None  # of its stream, if that has a proxy
        self.request_id: str | None = None
        self.is_reported = False
        self.rejected_by: set[str] = set()  # model ids

    @property
    def model_id(self) -> str:
        return model_id if isinstance(model_id := dig(self.first_params, "modelId"), str) else ""

    @property
    def is_clean(self) -> bool:
        return not (self.healing or self.result.error)

    def converse_request(self, params: Json | None) -> Json | None:
        if not self.operation.keys:
            return params
        found = dig(params, *self.operation.keys)
        return {**found, "modelId": self.model_id} if isinstance(found, dict) else None

    def start_attempt(self) -> Json:
        """Arguments that handlers may add to, without that piling up from attempt to attempt."""
        self.http_request = self.opening = None
        self.attempt_params = _with_fresh_lists(self.callers_params)
        if self.healing:
            with suppress(RecursionError):  # a value that holds itself, which botocore will name
                self.attempt_params = _deep_copy(self.callers_params)
        return dict(self.attempt_params)

    def note_request_id(self) -> None:
        response = self.result.reply or getattr(self.result.error, "response", None)
        self.request_id = dig(response, "ResponseMetadata", "RequestId") or self.request_id

    def end(self) -> Any:
        """Return the reply, or raise the error."""
        try:
            if self.result.error and self.result.reply is None:
                raise self.result.error
            return self.result.reply
        finally:  # an error's traceback holds this call, and the cycle would keep its uploads alive
            if self.healing:
                self.healing.close()
            self.healing = self.opening = None
            del self.result


def snapshot(params: Json) -> Json:
    """A copy of the lists that handlers append to. One of everything would cost too much."""
    copy = _with_fresh_lists(params)
    if type(config := copy.get("toolConfig")) is dict:
        copy["toolConfig"] = _with_fresh_lists(config)
    if type(messages := copy.get("messages")) is list and messages and type(messages[-1]) is dict:
        messages[-1] = _with_fresh_lists(messages[-1])
    return copy


def _with_fresh_lists(params: Json) -> Json:
    copy = dict(params)
    for key, value in params.items():
        if type(value) is list:
            copy[key] = value[:]
    return copy


def _deep_copy(value: Any) -> Any:
    if type(value) is dict:
        return {key: _deep_copy(item) for key, item in value.items()}
    return list(map(_deep_copy, value)) if type(value) is list else value
