"""Puts the stand-in behind HTTP: routing by URL, and a server on loopback."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from .service import MockBedrock, Response, error_response
from .shapes import Refusal

_OPERATIONS = {
    "converse": "Converse",
    "converse-stream": "ConverseStream",
    "count-tokens": "CountTokens",
    "invoke": "InvokeModel",
    "invoke-with-response-stream": "InvokeModelWithResponseStream",
}
_ROUTE = re.compile(f".*?/model/(.+)/({'|'.join(_OPERATIONS)})")


def respond(bedrock: MockBedrock, url: str, headers: dict[str, str], body: bytes) -> Response:
    if route := _ROUTE.fullmatch(urlsplit(url).path):
        response = bedrock.serve(_OPERATIONS[route[2]], unquote(route[1]), body, headers)
    else:
        served = ", ".join(_OPERATIONS.values())
        refusal = Refusal(f"The stand-in serves only {served}.", "UnknownOperationException", 404)
        response = error_response(refusal)
    status, reply_headers, data = response
    return status, {**reply_headers, "Content-Length": str(len(data))}, data


@contextmanager
def loopback_server(bedrock: MockBedrock) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def answer(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, data = respond(bedrock, self.path, dict(self.headers), body)
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = answer

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
