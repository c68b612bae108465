"""Times things side by side, and makes clients that are answered in-process."""

import gc
import json
import statistics
import time

import boto3
from botocore.awsrequest import AWSResponse
from botocore.config import Config

from bedrock_guard import _options
from bedrock_guard.testing import MockBedrock

REPLY = json.dumps(
    {
        "output": {"message": {"role": "assistant", "content": [{"text": "OK"}]}},
        "stopReason": "end_turn",
        "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
        "metrics": {"latencyMs": 1},
    }
).encode()

_session = boto3.Session("bench", "bench", region_name="us-east-1")


class _Body:
    def __init__(self, chunks):
        self.chunks = [chunks] if isinstance(chunks, bytes) else chunks

    def stream(self):
        return iter(self.chunks)


def client(service="bedrock-runtime", answer=lambda request: (200, {}, REPLY)):
    def respond(request, **_):
        status, headers, body = answer(request)
        return AWSResponse(request.url, status, headers, _Body(body))

    made = _session.client(service, config=Config(retries={"max_attempts": 0}))
    made.meta.events.register("before-send", respond)
    return made


def best(*functions, seconds=0.6):
    """Each function's shortest time, taking turns so that all meet the same machine."""
    loops = [
        max(1, int(0.002 / min(_time(function, 1) for _ in range(2)))) for function in functions
    ]
    times = [float("inf")] * len(functions)
    end, rounds = time.perf_counter() + seconds, 0
    while rounds < 7 or time.perf_counter() < end:
        rounds += 1
        for index, function in enumerate(functions):
            times[index] = min(times[index], _time(function, loops[index]))
    return times


def once(function):
    return _time(function, 1)


def _time(function, loops):
    start = time.perf_counter()
    for _ in range(loops):
        function()
    return (time.perf_counter() - start) / loops


def added(plain, guarded, seconds=1.5):
    """The median time of `plain`, and the median of what `guarded` takes longer, pair by pair."""
    plain(), guarded()
    gc.collect()
    gc.freeze()  # or a full collection of the inputs lands on one side of a pair
    times, differences = [], []
    start = time.perf_counter()
    # Slow calls get longer, as a median of few pairs is noisy.
    while len(times) < 31 or time.perf_counter() < start + seconds * (3 if len(times) < 250 else 1):
        if len(times) % 2:  # neither always goes first
            without, with_guard = once(plain), once(guarded)
        else:
            with_guard, without = once(guarded), once(plain)
        times.append(without)
        differences.append(with_guard - without)
    gc.unfreeze()
    return statistics.median(times), statistics.median(differences)


def unguarded(*arguments):
    """A client that install() does not reach, so that both kinds can be timed in turn."""
    installed, _options.installed = _options.installed, None
    made = client(*arguments)
    _options.installed = installed
    return made


class Guarded:
    """A client that meets the stand-in's verdicts until it is timed."""

    def __init__(self, operation, rejects):
        self._bedrock = MockBedrock()
        self._bedrock.define_model("judge", rejects=rejects)
        self._operation = operation
        self._is_judging = True
        self._client = client(answer=self._answer)
        self.call = getattr(self._client, operation)

    def _answer(self, request):
        if not self._is_judging:
            return 200, {}, REPLY
        operation = "Converse" if self._operation == "converse" else "InvokeModel"
        return self._bedrock.serve(operation, "judge", request.body, {})

    def count_sends(self, request):
        self._bedrock.requests.clear()
        self.call(**request)
        return len(self._bedrock.requests)

    def as_sent(self, request):
        """The request that the guard makes of this one, so that shortening earns nothing."""
        # The very objects, as their layout in memory moves the time.
        seen, events = [], self._client.meta.events

        def note(params, **_):
            seen.append(dict(params))

        events.register_last("before-parameter-build", note)
        self.count_sends(request)
        events.unregister("before-parameter-build", note)
        return seen[-1]

    def stop_judging(self):
        self._is_judging = False
