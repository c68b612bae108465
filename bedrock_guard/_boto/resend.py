"""Sends a call until it succeeds or nothing more can be done. botocore signs each send anew."""

from typing import Any

from botocore.exceptions import HTTPClientError

from . import log
from .call import Call, is_rejection
from .replies import restore_names, restore_names_in_body, restore_names_in_body_async
from .streams import Response, watch


class Sender:
    """What sync and async sending share: all but the waiting."""

    def __init__(self, call: Call, endpoint: Any) -> None:
        self.call = call
        self.endpoint = endpoint
        # The repaired request's failure, which the caller gets if its own request fails too.
        self._failure: Response | None = None

    def until_final(self, response: Response | None = None) -> Response:
        """`response` is that of a send already made."""
        while not (response and (final := self.got(response))):
            try:
                response = self.endpoint.make_request(self.call.operation, self.call.http_request)
            except Exception as error:
                self.broke(error)
                raise
        return final

    async def until_final_async(self) -> Response:
        response = None
        while not (response and (final := self.got(response))):
            try:
                sending = self.endpoint.make_request(self.call.operation, self.call.http_request)
                response = await sending
            except Exception as error:
                self.broke(error)
                raise
        return final

    def got(self, response: Response) -> Response | None:
        """What the caller is to get, or None to send again."""
        call = self.call
        http_response, parsed = response
        metadata = parsed.get("ResponseMetadata", {})
        call.sends += 1 + metadata.get("RetryAttempts", 0)
        call.request_id = metadata.get("RequestId")
        call.url = http_response.url
        return response if http_response.status_code < 300 else self.failed(response)

    def failed(self, response: Response, is_late: bool = False) -> Response | None:
        call, was_own = self.call, self.call.is_sending_own
        try:
            if call.heal(response[1], is_late):
                self._failure = response
                return None
        except Exception:
            log.failure("could not answer a rejection")
        call.finish(succeeded=False)
        return (
            self._failure if was_own and self._failure and is_rejection(response[1]) else response
        )

    def broke(self, error: Exception) -> None:
        attempts = self.call.http_request["context"].get("retries", {}).get("attempt", 1)
        has_left = isinstance(error, HTTPClientError)  # unlike a failure to sign or to connect
        self.call.sends += attempts if has_left else 0
        self.call.finish(succeeded=False)


def send(call: Call, endpoint: Any) -> Response:
    first = None
    if not (call.has_repairs or call.on_trial or call.place.is_stream):  # most calls end here
        first = endpoint.make_request(call.operation, call.http_request)
        if first[0].status_code < 300:
            return first  # type: ignore[no-any-return]
    sender = _sender(call, endpoint)
    response = sender.until_final(first)
    if _needs_new_body(sender, response):
        restore_names_in_body(response[1], call.real_names)
    return response


async def send_async(call: Call, endpoint: Any) -> Response:
    sender = _sender(call, endpoint)
    response = await sender.until_final_async()
    if _needs_new_body(sender, response):
        await restore_names_in_body_async(response[1], call.real_names)
    return response


def _sender(call: Call, endpoint: Any) -> Sender:
    if call.has_repairs:
        try:
            call.allow_for_handlers()
        except Exception:
            log.failure("could not read a request that a handler has changed")
    return Sender(call, endpoint)


def _needs_new_body(sender: Sender, response: Response) -> bool:
    """Finish with a reply, but for the one step that has to wait for the network."""
    call, parsed = sender.call, response[1]
    if response[0].status_code >= 300:
        return False
    if call.place.is_stream:  # its verdict is its first event
        watch(parsed, sender)
        return False
    if not (call.has_repairs or call.on_trial):
        return False
    call.finish(succeeded=True)
    if real_names := call.real_names:
        restore_names(parsed, real_names)
    return bool(real_names) and "body" in parsed
