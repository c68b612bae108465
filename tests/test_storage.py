"""Histories as real programs store them, and as they assemble them from streams."""

import base64
import copy
import json
import pickle
from decimal import Decimal

import boto3
import pytest
from boto3.dynamodb.types import Binary
from botocore.exceptions import ParamValidationError
from botocore.validate import ParamValidator
from hypothesis import given, settings
from hypothesis import strategies as st

import bedrock_guard
from bedrock_guard._request import scan

from . import files
from .cases.notation import CLAUDE, PLAIN, PNG, A, R, U, doc, img, req, res, use
from .histories import requests
from .support import (
    Connection,
    errors_of,
    needs_current_botocore,
    on_wire,
    recordings,
    rules_in,
    send,
)
from .test_replies import client_reading

pytestmark = needs_current_botocore

numbers = st.integers(-(10**37), 10**37) | st.floats(-1e15, 1e15).filter(lambda x: abs(x) > 1e-99)
values = st.recursive(
    numbers | st.booleans() | st.none() | st.text("ab =", max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=6,
)


def through_json(request):
    return json.loads(json.dumps(request, default=lambda blob: base64.b64encode(blob).decode()))


def through_pickle(request):
    return pickle.loads(pickle.dumps(request))


@pytest.fixture
def through_dynamodb(bedrock):
    table = boto3.resource("dynamodb").create_table(
        TableName="chats",
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )

    def with_decimals(value):
        if isinstance(value, dict):
            return {key: with_decimals(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(with_decimals, value))
        return Decimal(repr(value)) if isinstance(value, float) else value

    def round_trip(request):
        table.put_item(Item={"id": "1", "messages": with_decimals(request["messages"])})
        return {**request, "messages": table.get_item(Key={"id": "1"})["Item"]["messages"]}

    return round_trip


def test_a_stored_history_reaches_the_wire_as_the_original(
    through_dynamodb, bedrock, client, reports
):
    bedrock.define_model(PLAIN)

    @settings(max_examples=max(60, settings.default.max_examples // 20))
    @given(requests(), values)
    def check(request, value):
        exchange = [
            A(use("v", input={"v": value})),
            U(res("v", {"json": {"v": value}}, doc("p", "pdf"))),
        ]
        request = {
            "modelId": PLAIN,
            **request,
            "messages": [*request["messages"], U("q"), *exchange],
        }
        client.converse(**request)
        expected = as_exact_numbers(bedrock.requests.pop().body)
        for store in (through_dynamodb, through_json, through_pickle):
            stored = store(request)
            before = copy.deepcopy(stored)
            client.converse(**stored)
            assert as_exact_numbers(bedrock.requests.pop().body) == expected
            assert stored == before

    check()


def as_exact_numbers(body):
    """Also inside a call or a result that became text."""

    def unquoted(fields):
        if str(fields.get("text")).startswith(("[tool call] ", "[tool output] ")):
            return {"text": as_exact_numbers(fields["text"].partition("] ")[2])}
        return fields

    return json.loads(body, parse_float=Decimal, object_hook=unquoted)


@pytest.mark.parametrize("format", ["txt", "csv", "md", "html"])
def test_a_text_file_that_holds_base64_is_not_decoded(format):
    text = base64.b64encode(files.pdf()).decode()
    for data in (text, text.encode(), f"data:application/pdf;base64,{text}"):
        request = req(U("q", doc("d", format, data)))
        assert bedrock_guard.repair(request).request is request


def test_claudes_redacted_reasoning_is_base64_already():
    token = "EmwKAhgBEgy3va3pzix/LafPsn4aDFIT2Xlxh0L5L8rLVyIw"
    as_text, as_bytes = (
        req(U("q"), A({"reasoningContent": {"redactedContent": each}}, "a"), U("q"))
        for each in (token, token.encode())
    )
    assert bedrock_guard.repair(as_text).request is as_text
    assert bedrock_guard.repair(through_json(as_bytes)).request == as_bytes


def test_stored_values_together_with_other_faults(bedrock, client, reports):
    call = use("a|", "f!", input={"days": Decimal(3)})
    picture = {"image": {"format": "jpg", "source": {"bytes": Binary(files.picture())}}}
    request = req(A("", call), U(res("a|", picture, status=None)), temperature=0.5, topP=0.5)
    client.converse(modelId=CLAUDE, **request)
    assert rules_in(reports) == {
        *("json-value", "blob", "null-field", "blank-text", "tool-name", "tool-use-id"),
        *("image-format", "leading-assistant", "sampling"),
    }
    assert len(reports) == 1


def test_a_clean_call_makes_no_deep_walk_and_a_store_pays_for_one_refusal(
    client, reports, monkeypatch
):
    walks, validations, validate = [], [], ParamValidator.validate
    monkeypatch.setattr(scan, "is_json", lambda value: walks.append(1))
    monkeypatch.setattr(
        ParamValidator, "validate", lambda *a: validations.append(1) or validate(*a)
    )
    for number in (3, Decimal(3), Decimal(3)):
        assert bool(walks) == (len(validations) > 1)
        client.converse(modelId=PLAIN, **req(U("q"), A(use("a", input={"k": number})), U(res("a"))))
    assert len(validations) == 1 + 2 + 1


def assembled(events):
    """As a simple program does it: input stays text until its block has ended."""
    blocks = {}
    for event in events:
        [(kind, body)] = event.items()
        index = body.get("contentBlockIndex")
        if kind == "contentBlockStart":
            blocks[index] = copy.deepcopy(body["start"])
        elif kind == "contentBlockDelta":
            [(name, delta)] = body["delta"].items()
            block = blocks.setdefault(index, {})
            if name == "text":
                block["text"] = block.get("text", "") + delta
            elif name == "toolUse":
                block[name]["input"] = block[name].get("input", "") + delta["input"]
            elif name == "toolResult":
                block[name].setdefault("content", []).extend(delta)
            else:
                thought = block.setdefault(name, {}).setdefault("reasoningText", {})
                for key, piece in delta.items():
                    thought[key] = thought.get(key, "") + piece
        elif kind == "contentBlockStop" and (call := blocks.setdefault(index, {}).get("toolUse")):
            call["input"] = json.loads(call.get("input") or "{}")
    return {"role": "assistant", "content": list(blocks.values())}


def test_a_stream_cut_off_after_any_event_can_be_replayed(bedrock, client, reports):
    for recording in recordings("streams"):
        request, raw = recording["request"], base64.b64decode(recording["reply"])
        events = send(client_reading(Connection(raw)), request, "ConverseStream")
        for count in range(len(events) + 1):
            history = [*request["messages"], assembled(events[:count]), U("Go on.")]
            client.converse(**{**request, "messages": history})
            repaired, _ = bedrock_guard.repair({**request, "messages": history})
            assert (
                not ParamValidator()
                .validate(
                    repaired, client.meta.service_model.operation_model("Converse").input_shape
                )
                .has_errors()
            )
            assert on_wire(repaired)["messages"][-1]["content"][-1] == {"text": "Go on."}
    assert {"missing-field", "tool-input", "unanswered-call"} <= rules_in(reports)


SERIALISED = json.dumps([{"text": "Safe?"}, {"image": {}}])


@pytest.mark.parametrize(
    "content",
    [
        *(SERIALISED, json.dumps(SERIALISED), str(SERIALISED.encode()), ' [\n {"text": "a"}]'),
        *("{'text': 'a'}", "({'text': 'a'},)", json.dumps(["Safe?", {"image": {}}])),
        ["Safe?", SERIALISED],
        ["Safe?", "data:image/png;base64,AA"],
        ["Safe?", base64.b64encode(PNG).decode()],
        [{"text": "Safe?"}, *img()],  # as `content += block` leaves it
        [*"hi you"],
    ],
)
def test_a_string_that_could_hide_an_upload_is_left_to_fail(content, bedrock, client, reports):
    for each in (content, [{"toolResult": {"toolUseId": "a", "content": content}}]):
        with pytest.raises(ParamValidationError):
            client.converse(modelId="m", messages=[{"role": "user", "content": each}])
    assert not bedrock.requests


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": [{"role": "user", "content": "q"}], "max_tokens": 9},
        {"messages": [{"role": "user", "content": "q"}, A({"type": "text", "text": "a"})]},
    ],
)
def test_the_strings_of_another_format_are_left_alone(fields):
    assert bedrock_guard.repair(fields).request is fields


@needs_current_botocore
def test_a_conversation_with_a_bare_string_is_remembered(bedrock, client, reports):
    history = [
        {"role": "user", "content": "q"},
        A(R("stale"), "a"),
        {"role": "user", "content": ["q"]},
    ]
    for _ in range(2):
        client.converse(modelId=CLAUDE, messages=history)
    assert errors_of(bedrock) == [True, False, False]
