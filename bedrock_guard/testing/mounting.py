"""Gives moto the Converse operations that it lacks."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest import mock
from urllib.parse import unquote

from moto import mock_aws
from moto.bedrockruntime.responses import BedrockRuntimeResponse
from moto.core.responses import BaseResponse

from .service import MockBedrock

_OPERATIONS = {
    "converse": "Converse",
    "converse_stream": "ConverseStream",
    "count_tokens": "CountTokens",
}


@contextmanager
def mock_bedrock(*, server: bool = False) -> Iterator[MockBedrock]:
    """Answer Converse, ConverseStream and CountTokens for clients made inside this block.

    With `server=True` it listens on loopback and points the environment there, so that async
    clients and child processes reach it too.
    """
    bedrock = MockBedrock()
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ))
        # None of these may lead a client to a real account.
        for name in list(os.environ):
            if name.startswith(("AWS_ENDPOINT_URL", "AWS_BEARER_TOKEN", "AWS_SESSION_TOKEN")):
                del os.environ[name]
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        os.environ.setdefault("AWS_DEFAULT_REGION", "us-east-1")
        stack.enter_context(mock_aws())
        methods = {method: _handler(bedrock, name) for method, name in _OPERATIONS.items()}
        methods["parse_parameters"] = _parse_other_operations
        for name, method in methods.items():
            stack.enter_context(
                mock.patch.object(BedrockRuntimeResponse, name, method, create=True)
            )
        stack.enter_context(_routing_one_at_a_time())
        if server:
            bedrock.endpoint_url = stack.enter_context(_loopback_server())
            os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] = bedrock.endpoint_url
        yield bedrock


def _handler(bedrock: MockBedrock, operation: str) -> Callable[[Any], Any]:
    def handle(response: Any) -> tuple[int, dict[str, Any], bytes]:
        model_id = unquote(response.path.removeprefix("/model/").rpartition("/")[0])
        status, headers, body = bedrock.serve(
            operation, model_id, response.raw_body, dict(response.headers)
        )
        return status, {**headers, "status": status}, body

    return handle


def _parse_other_operations(response: Any, *args: Any) -> None:
    # moto's parser would stumble over the very requests that are here to be rejected.
    if response._get_action() not in _OPERATIONS.values():
        super(BedrockRuntimeResponse, response).parse_parameters(*args)


def _routing_one_at_a_time() -> AbstractContextManager[object]:
    # moto builds its routes on the first request, and fails if two threads do so at once.
    lock, route = threading.Lock(), BaseResponse._get_action_from_request

    def route_alone(response: Any, request: Any) -> str:
        with lock:
            return route(response, request)

    return mock.patch.object(BaseResponse, "_get_action_from_request", route_alone)


@contextmanager
def _loopback_server() -> Iterator[str]:
    from moto.server import ThreadedMotoServer

    access_log = logging.getLogger("werkzeug")
    level = access_log.level
    access_log.setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        yield "http://{}:{}".format(*server.get_host_and_port())
    finally:
        server.stop()
        access_log.setLevel(level)
