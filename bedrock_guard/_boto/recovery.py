"""All that a call needs if it is not clean: repairing, answering rejections, and learning."""

import os
import weakref
from contextlib import suppress
from traceback import walk_tb
from typing import Any
from urllib.parse import unquote

from botocore.exceptions import ParamValidationError

from .._engine.plan import Hint, Plan, plan_for, timings_in_variable
from .._engine.run import Outcome, new_draft, open_draft, repair_request, repair_scanned
from .._formats.anthropic import ANTHROPIC, read_body, write_body
from .._formats.converse import CONVERSE
from .._healing import memory
from .._healing.lessons import lessons_of
from .._healing.search import Unhealed, Why
from .._healing.sends import Healing
from .._request.blocks import Malformed
from .._request.values import Json, dig, with_value, without
from .._rules.errors import Error, Source
from . import log
from .call import Call, Result, snapshot

_SOURCES = {"validationexception": Source.VALIDATION, "accessdeniedexception": Source.ACCESS}


def has_lessons(call: Call) -> bool:
    return not memory.is_empty() and memory.knows(_model_named(call))


def repair(call: Call, params: Json) -> None:
    """The handler's work: put the request to send into botocore's parameters."""
    is_resend = call.healing is not None
    healing = call.healing = call.healing or _first_repair(call)
    if not healing or call.options.only_reports:
        return
    if is_resend or healing.outcome.has_changes:
        repaired = snapshot(_params_to_send(call, healing, params if is_resend else None))
        params.clear()
        params.update(repaired)


def finish_attempt(call: Call) -> bool:
    """Learn from a success, or prepare a resend, which `repair` then finds in `call.healing`.

    Returns whether there is one. If not, `call.result` is what the caller gets.
    """
    call.note_request_id()
    if call.result.error is None:
        _learn(call)
        return False
    if not (error := _rejection_in(call)):
        return False
    if call.result.reply:
        memory.note_rejection_in_a_stream(_model_named(call))
    call.healing = call.healing or _start_healing(call)
    if not call.healing:
        return False
    if call.http_request:
        call.rejected_by.add(_model_sent_to(call).model_id)
    answer = call.healing.next_request(error)
    if isinstance(answer, Unhealed):
        log.unhealed(call, answer)
        call.result = answer.error.result
        return False
    return not call.options.only_reports


def should_wait(call: Call, is_blocking: bool) -> bool:
    """Whether to read a stream's first event inside the call."""
    if (timing := _plan_of(call).timings["first-event"]) != "on-rejection":
        return timing == "always"
    healing = call.healing
    is_our_send = healing is not None and (healing.has_resent or not healing.is_sending_own)
    return is_blocking or is_our_send or memory.rejects_in_streams(_model_named(call))


def note_missed_error(call: Call, raised: Exception) -> None:
    """The call has returned, and its stream has opened with an error. It is too late to resend."""
    call.result = Result(None, raised)
    if error := _rejection_in(call):
        memory.note_rejection_in_a_stream(_model_named(call))
        log.unhealed(call, Unhealed(error, Why.NOT_WAITED_FOR))
        if call.options.only_reports and not call.is_reported and (healing := _start_healing(call)):
            call.healing, call.rejected_by = healing, {call.model_id}
            healing.next_request(error)
            log.report(call)


def _start_healing(call: Call) -> Healing | None:
    if (request := _request_in(call, call.first_params)) is None:
        return None
    return Healing(request, _plan_of(call), Outcome(request), not call.options.only_reports)


def _first_repair(call: Call) -> Healing | None:
    """The healing starts here, before any rejection, as it holds what the first send is."""
    if (request := _request_in(call, call.first_params)) is None:
        return None
    plan, model, hints = _plan_of(call), _model_named(call), set[Hint]()
    if call.doubts is None:
        view, doubts = plan.format.scan(request, deep=False)
    else:
        view, doubts = request.get("messages"), call.doubts
    if memory.knows(model):
        with suppress(Malformed):
            draft = new_draft(request, plan, view, doubts)
            hints, call.on_trial = memory.recall(model, _caller(call.client), draft)
        plan = plan.knowing(hints)
    if call.operation.is_body and not hints:
        outcome = Outcome(request)
    elif plan.looks_deep:
        outcome = repair_request(request, plan)
    else:
        outcome = repair_scanned(request, plan, view, doubts)
    return Healing(request, plan, outcome, may_resend=not call.options.only_reports)


def _rejection_in(call: Call) -> Error | None:
    """A verdict on the request. Throttling is none, and nor is an error from a Stubber."""
    result = call.result
    if not call.http_request:
        return Error("", Source.BOTOCORE, result) if _is_refusal(result.error) else None
    details = dig(getattr(result.error, "response", None), "Error")
    source, text = _SOURCES.get(str(dig(details, "Code")).lower()), dig(details, "Message")
    return Error(text, source, result) if source and isinstance(text, str) else None


def _is_refusal(error: Exception | None) -> bool:
    """botocore fails with the wrong type of error on some values that it means to refuse."""
    if isinstance(error, (AttributeError, TypeError)):
        modules = {frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__)}
        return bool(modules & {"botocore.validate", "botocore.serialize"})
    return isinstance(error, ParamValidationError)


def _learn(call: Call) -> None:
    healing = call.healing
    if not (healing and call.http_request and (healing.has_resent or call.on_trial)):
        return
    model = _model_sent_to(call)
    try:
        if not healing.has_resent:
            for entry in call.on_trial:
                would = repair_request(healing.request, healing.plan.knowing(entry.hints))
                if would.counts != healing.outcome.counts:
                    memory.disprove(model, entry)
        elif call.rejected_by <= {model.model_id}:
            draft = open_draft(healing.request, healing.plan)
            memory.learn(model, _caller(call.client), draft, lessons_of(healing))
    except Exception:  # the call must go on, or its reply would keep the tools' aliases
        log.failure("could not remember a repair")


def _plan_of(call: Call) -> Plan:
    timings = (*call.options.rules, *timings_in_variable(call.options.rules_variable))
    return plan_for(ANTHROPIC if call.operation.is_body else CONVERSE, timings)


def _request_in(call: Call, params: Json | None) -> Json | None:
    """None if there is nothing that the guard knows how to read."""
    if call.operation.is_body:
        return read_body(dig(params, *call.operation.keys))
    return call.converse_request(params)


def _params_to_send(call: Call, healing: Healing, params_of_resend: Json | None) -> Json:
    """botocore's parameters, with the request that `healing` wants sent."""
    first = call.first_params or {}
    params = _each_edit_once(call, first, params_of_resend) if params_of_resend else first
    request, keys = healing.sending, call.operation.keys
    if healing.is_sending_own:
        return params
    if params != first:
        if (remade := _request_in(call, params)) is None:
            return params
        request = healing.repeat_on(remade)
    if call.operation.is_body:
        return with_value(params, keys, write_body(request, bytes))
    return with_value(params, keys, without(request, "modelId")) if keys else request


def _each_edit_once(call: Call, first: Json, params: Json) -> Json:
    """On a resend, the program's handlers have run again.

    A value that they have replaced is taken as it is now, as it may hold a new token. One that they
    edit in place was edited the first time too, so it is taken as it was then.
    """
    params = dict(params)
    for key in params.keys() & first.keys() & call.attempt_params.keys():
        is_same_object = params[key] is call.attempt_params[key]
        if is_same_object or call.attempt_params[key] != call.callers_params[key]:
            params[key] = first[key]
    return params


def _caller(client: Any) -> object:
    """Stands for whoever signs a client's calls, as some programs make a client for each call.

    That is the credentials object, which is neither read nor kept alive. Failing that, the client.
    """
    config = client.meta.config
    may_use_a_token = (
        "AWS_BEARER_TOKEN_BEDROCK" in os.environ
        or config.signature_version != "v4"
        or "Bearer" in str(getattr(config, "auth_scheme_preference", None))
    )
    if not may_use_a_token:
        with suppress(AttributeError, TypeError):  # None takes no weak reference
            credentials = client._get_credentials()
            # The id comes first, so that `==` never asks the object.
            return id(credentials), weakref.ref(credentials)
    return id(client), weakref.ref(client)


def _model_named(call: Call) -> memory.Model:
    return memory.Model(call.client.meta.endpoint_url, call.model_id, call.operation.api)


def _model_sent_to(call: Call) -> memory.Model:
    """A later handler may have sent the call to another model."""
    _, found, rest = call.http_request.url.partition("?")[0].rpartition("/model/")
    model_id = unquote(rest.rpartition("/")[0]) if found else call.model_id
    return _model_named(call)._replace(model_id=model_id)
