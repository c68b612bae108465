"""A conversation whose turns go round several workers, for the tests and the benchmark."""

from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple
from unittest import mock

import bedrock_guard
from bedrock_guard._healing import memory
from bedrock_guard._shared import Recent
from bedrock_guard.testing.signatures import first_bad_signature

from .cases.notation import CP, LLAMA, SONNET_5, A, R, U, req
from .support import blocks_in, new_client

TURNS = 20
DROP_BLOCK = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}


class Figures(NamedTuple):
    sends: list[int]  # for each turn
    cache_breaks: int  # turns whose request does not continue the one before it
    thoughts: int  # those in the last request that the model can use


class Fleet:
    """Each worker has a memory of its own."""

    def __init__(self, bedrock, workers):
        self.bedrock, self.client = bedrock, new_client()
        self.memories = [Recent(memory.MAX_ENTRIES, len) for _ in range(workers)]
        bedrock.default_reply = [R(), {"text": "a"}]
        bedrock_guard.uninstall()

    @contextmanager
    def worker(self, turn):
        with mock.patch.object(memory, "_table", self.memories[turn % len(self.memories)]):
            yield

    def talk(self, history, turns=TURNS, model=SONNET_5, client=None, **fields):
        sends, accepted = [], []
        for turn in range(turns):
            self.bedrock.requests.clear()
            request = req(*history, U(f"q{len(history)}", CP), **fields)
            with self.worker(turn):
                reply = (client() if client else self.client).converse(modelId=model, **request)
            history += [U(f"q{len(history)}"), reply["output"]["message"]]
            sends.append(len(self.bedrock.requests))
            accepted.append(self.bedrock.requests[-1].request["messages"])
        breaks = sum(later[: len(one) - 1] != one[:-1] for one, later in pairwise(accepted))
        return Figures(sends, breaks, usable_thoughts(self.bedrock.requests[-1].request))


def usable_thoughts(request):
    first_bad, _ = first_bad_signature(request) or (None, None)
    return len(blocks_in({"messages": request["messages"][:first_bad]}, "reasoningContent"))


def after_an_edit(bedrock, workers, edited=0, turns=TURNS):
    fleet, history = Fleet(bedrock, workers), []
    fleet.talk(history, 5)
    history[edited] = U("edited")
    bedrock_guard.install()
    return fleet.talk(history, turns)


def after_a_passing_error(bedrock, workers):
    fleet, history = Fleet(bedrock, workers), [U("hi")]
    bedrock_guard.install()
    fleet.talk(history, 5)
    bedrock.fail("messages: could not be processed")
    return fleet.talk(history)


def a_client_for_each_call(bedrock, workers):
    """On a model that refuses caching."""
    fleet = Fleet(bedrock, workers)
    bedrock.default_reply = "a"
    bedrock_guard.install()
    return fleet.talk([], model=LLAMA, client=new_client)


def switched_on_under_drop_block(bedrock, workers):
    fleet, history = Fleet(bedrock, workers), [A("Hello")]
    fleet.talk(history, 5, extra={"thinking": DROP_BLOCK})
    bedrock_guard.install()
    return fleet.talk(history, extra={"thinking": DROP_BLOCK})
