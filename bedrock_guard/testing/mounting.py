"""Seals a block of code in: no bedrock-runtime call made inside it leaves the process."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.util import find_spec
from io import BytesIO
from typing import Any
from unittest import mock

from botocore.awsrequest import AWSResponse
from botocore.endpoint import Endpoint
from moto import mock_aws
from moto.core.botocore_stubber import BotocoreStubber
from urllib3 import HTTPResponse

from .._boto.replies import AlreadyRead
from .._options import SERVICE
from .._switch import forget
from .server import loopback_server, respond
from .service import MockBedrock, Response


@contextmanager
def mock_bedrock(*, server: bool = False) -> Iterator[MockBedrock]:
    """Answer every bedrock-runtime call in this process, whenever its client was made.

    With `server=True` it also listens on loopback and points the environment there, so that child
    processes reach it too. The guard's memory is empty when the block starts, and when it ends.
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
        stack.enter_context(_past_moto())
        stack.enter_context(_answering(bedrock))
        if find_spec("aiobotocore"):
            stack.enter_context(_answering_async(bedrock))
        if server:
            bedrock.endpoint_url = stack.enter_context(loopback_server(bedrock))
            os.environ.update(_environment_for_children(bedrock.endpoint_url))
        forget()
        stack.callback(forget)
        yield bedrock


def _environment_for_children(url: str) -> dict[str, str]:
    """Each of these also wins over the same setting in a config file."""
    no_proxy = ",".join(filter(None, ["127.0.0.1", os.getenv("no_proxy") or os.getenv("NO_PROXY")]))
    return {
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": url,
        "ANTHROPIC_BEDROCK_BASE_URL": url,
        "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
        "AWS_USE_DUALSTACK_ENDPOINT": "false",
        "AWS_USE_FIPS_ENDPOINT": "false",
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
    }


def _past_moto() -> AbstractContextManager[object]:
    """moto answers the other services. It knows only some of Bedrock's hosts."""
    motos = BotocoreStubber.__call__

    def answer(stubber: Any, event_name: str, **arguments: Any) -> Any:
        return None if f".{SERVICE}." in event_name else motos(stubber, event_name, **arguments)

    return mock.patch.object(BotocoreStubber, "__call__", answer)


def _respond(bedrock: MockBedrock, request: Any) -> Response:
    body = request.body.read() if hasattr(request.body, "read") else request.body or b""
    headers = {k: v.decode() if isinstance(v, bytes) else v for k, v in request.headers.items()}
    return respond(
        bedrock, request.url, headers, body.encode() if isinstance(body, str) else bytes(body)
    )


def _answering(bedrock: MockBedrock) -> AbstractContextManager[object]:
    """This is the last step before the HTTP layer, so no endpoint or proxy gets past it."""
    real = vars(Endpoint)["_send"]

    def send(endpoint: Any, request: Any) -> Any:
        if endpoint._endpoint_prefix != SERVICE:
            return real(endpoint, request)
        status, headers, data = _respond(bedrock, request)
        raw: Any = HTTPResponse(BytesIO(data), headers, status, preload_content=False)
        return AWSResponse(request.url, status, raw.headers, raw)

    return mock.patch.object(Endpoint, "_send", send)


def _answering_async(bedrock: MockBedrock) -> AbstractContextManager[object]:
    from aiobotocore.awsrequest import AioAWSResponse
    from aiobotocore.endpoint import AioEndpoint

    real = vars(AioEndpoint)["_send"]

    async def send(endpoint: Any, request: Any) -> Any:
        if endpoint._endpoint_prefix != SERVICE:
            return await real(endpoint, request)
        status, headers, data = _respond(bedrock, request)
        return AioAWSResponse(request.url, status, headers, _AsyncRaw(request.url, headers, data))

    return mock.patch.object(AioEndpoint, "_send", send)


class _AsyncRaw(AlreadyRead):
    """Stands for an aiohttp response, with what its parsers and event streams also use."""

    def __init__(self, url: str, headers: dict[str, str], data: bytes) -> None:
        super().__init__(data)
        self.url = url
        self.raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]

    async def iter_chunks(self) -> AsyncIterator[tuple[bytes, bool]]:
        yield await self.read(), True
