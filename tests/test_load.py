"""Threads, forks, and long runs."""

import gc
import json
import logging
import os
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.awsrequest import AWSResponse

import bedrock_guard
from bedrock_guard._boto import hook, log
from bedrock_guard._healing import memory
from bedrock_guard._shared import LOCK, Recent

from .cases.notation import CLAUDE, PLAIN, SONNET_4_6, A, R, U, req, spec
from .support import (
    Connection,
    call_every_tool,
    names_called,
    needs_current_botocore,
    new_client,
    send,
)


def aliased_call(number):
    """A name whose alias looks like its neighbours', on a model that may need a resend."""
    name = f"tool{'.:/ '[number % 4]}{number // 4 % 8}"
    model = f"{SONNET_4_6}:{number % 5}" if number % 2 else PLAIN
    return name, {"modelId": model, **req(U("q"), A("so"), tools=[spec(name)])}


def flip_until(done):
    while not done.wait(0.001):
        bedrock_guard.install()
        bedrock_guard.uninstall()


def test_threads_on_shared_clients_while_the_switch_flips(bedrock, caplog):
    bedrock.default_reply, bedrock.reject_in_stream = call_every_tool, True
    attached, switched = new_client(), new_client()
    bedrock_guard.attach(attached)

    def work(number):
        operation = "ConverseStream" if number % 3 else "Converse"
        name, request = aliased_call(number)
        assert names_called(send(attached, request, operation)) == [name]
        valid = {"modelId": PLAIN, **req(U("q"), tools=[spec(f"t{number}")])}
        assert names_called(send(switched, valid, operation)) == [f"t{number}"]

    done, interval = threading.Event(), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    with ThreadPoolExecutor(33) as pool:
        flipping = pool.submit(flip_until, done)
        try:
            list(pool.map(work, range(320)))
        finally:
            done.set()
            sys.setswitchinterval(interval)
        flipping.result()
    assert "ERROR" not in caplog.text


def test_threads_that_make_a_clients_first_call_together(bedrock, client, reports, monkeypatch):
    bedrock.default_reply, together, hooks = call_every_tool, threading.Barrier(32), []

    class SlowHook(hook.Hook):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            hooks.append(self)
            threading.Event().wait(0.05)  # the others get this far too, unless a lock holds them

    def work(number):
        name, request = aliased_call(number)
        together.wait()
        if number == 0:
            bedrock_guard.attach(client, on_repair=reports.append)
        return names_called(client.converse(**request)) == [name]

    monkeypatch.setattr("bedrock_guard._boto.client.Hook", SlowHook)
    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(work, range(32)))
    assert (len(reports), len(hooks)) == (32, 1)
    bedrock_guard.uninstall()
    assert names_called(client.converse(**aliased_call(0)[1])) == [aliased_call(0)[0]]


def test_facts_learned_at_the_same_moment_are_all_kept(monkeypatch):
    put, model = Recent.put, memory.Model("url", "m", "Converse")

    def put_slowly(*arguments):
        threading.Event().wait(0.01)
        put(*arguments)

    monkeypatch.setattr(Recent, "put", put_slowly)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: memory._keep_briefly(model, n, frozenset()), range(8)))
    assert len(memory._table.get(model)) == 8


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_another_thread_holds_the_lock(client, reports):
    holding = threading.Event()

    def hold():
        with LOCK:
            holding.set()
            threading.Event().wait(0.1)

    threading.Thread(target=hold).start()
    holding.wait()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(20)
            client.converse(**aliased_call(1)[1])
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_dropped_clients_are_collected(bedrock, reports):
    clients = [new_client(), new_client()]
    bedrock_guard.attach(clients[0])
    for number, operation in enumerate(("Converse", "ConverseStream")):
        send(clients[number], aliased_call(2 * number + 1)[1], operation)
    references = list(map(weakref.ref, clients))
    clients.clear()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def refuse_prefills(request, **_):
    if b"[continue]" in request.body:
        return AWSResponse(request.url, 200, {}, Connection(b"{}"))
    error = json.dumps({"message": "This model does not support assistant message prefill."})
    headers = {"x-amzn-ErrorType": "ValidationException"}
    return AWSResponse(request.url, 400, headers, Connection(error.encode()))


@pytest.mark.slow
def test_memory_stays_flat_over_100_000_calls_to_10_000_models(monkeypatch):
    monkeypatch.setattr(memory._table, "_capacity", 1000)
    monkeypatch.setattr(logging.getLogger("bedrock_guard"), "disabled", True)
    bedrock_guard.install()
    client = new_client()
    client.meta.events.register("before-send", refuse_prefills)
    allocated = []
    for number in range(100_000):
        client.converse(modelId=f"model{number // 10}", messages=[U("", "q"), A("so")])
        if number in (49_999, 99_999):
            gc.collect()
            allocated.append(sys.getallocatedblocks())
    assert allocated[1] - allocated[0] < 1000
    assert len(memory._table) == 1000
    assert len(log._warned) == log.MAX_WARNINGS_REMEMBERED


@needs_current_botocore
def test_the_conversations_kept_are_bounded(bedrock, client, reports, monkeypatch):
    monkeypatch.setattr(memory._table, "_capacity", 3)
    for number in range(6):
        client.converse(modelId=CLAUDE, messages=[U(f"q{number}"), A(R("stale"), "a"), U("q")])
    assert len(memory._table) == 3
