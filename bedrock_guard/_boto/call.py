"""The state of one boto3 call, and where each operation keeps its request."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from .._api import Options
from .._request.values import Json, Keys, dig

if TYPE_CHECKING:
    from .._healing import Healing
    from .._memory import Entry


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
    def __init__(self, name: str, given: Json, options: Options, endpoint: str, client: object):
        self.name = name  # of the operation
        self.operation = (
            _COUNTING_A_BODY if dig(given, "input", "invokeModel") else OPERATIONS[name]
        )
        self.given = given  # the caller's arguments
        self.options = options
        self.endpoint = endpoint
        self.client = client  # a token that stands for it
        # The arguments as the guard first saw them, after any earlier handlers.
        self.params: Json | None = None
        self.doubts: set[int] | None = None  # the scan's, if it has run
        # What to send, once there is anything to repair.
        self.healing: Healing | None = None
        self.on_trial: list[Entry] = []  # expired facts, which this call may disprove
        self.sends = 0
        self.http_request: Any = None  # the last that this attempt has sent
        self.request_id: str | None = None
        self.rejected_by: set[str] = set()  # model ids

    @property
    def model_id(self) -> str:
        return model_id if isinstance(model_id := dig(self.params, "modelId"), str) else ""

    def converse_request(self) -> Json | None:
        if not self.operation.keys:
            return self.params
        found = dig(self.params, *self.operation.keys)
        return {**found, "modelId": self.model_id} if isinstance(found, dict) else None

    def start_attempt(self) -> Json:
        """Arguments that handlers may add to, without that piling up from attempt to attempt."""
        self.http_request = None
        if self.healing:
            with suppress(RecursionError):  # a value that holds itself, which botocore will name
                return dict(_deep_copy(self.given))
        return with_fresh_lists(self.given)


def with_fresh_lists(params: Json) -> Json:
    return {key: value[:] if type(value) is list else value for key, value in params.items()}


def _deep_copy(value: Any) -> Any:
    if type(value) is dict:
        return {key: _deep_copy(item) for key, item in value.items()}
    return list(map(_deep_copy, value)) if type(value) is list else value
