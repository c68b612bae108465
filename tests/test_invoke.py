"""Claude on InvokeModel."""

import base64
import copy
import io
import json
import re
import types

import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ClientError
from hypothesis import given
from hypothesis import strategies as st
from urllib3 import HTTPResponse

import bedrock_guard
from bedrock_guard._cli import main
from bedrock_guard._engine.plan import Flag
from bedrock_guard._healing.memory import Model, learn
from bedrock_guard._healing.search import Lesson
from bedrock_guard._request import exact_json
from bedrock_guard._rules.helpers.names import hashed_id
from bedrock_guard._rules.order import RULES
from bedrock_guard._rules.rule import Scope
from bedrock_guard.testing import MockBedrock

from . import files
from .anthropic_notation import (
    MARK,
    VERSION,
    assistant,
    attached,
    body,
    call,
    from_converse,
    invoke,
    result,
    system,
    text,
    thinking,
    tool,
    user,
)
from .cases.mixed_results import output
from .cases.notation import (
    CLAUDE,
    CLAUDE_3,
    CONTINUE,
    FROM_TOOL,
    JPEG,
    NO_OUTPUT,
    NO_RESULT,
    OPUS_4_8,
    PNG,
    SONNET_4_6,
    START,
    THINKING,
    A,
    R,
    U,
    empty,
    img,
    req,
    res,
    spec,
    use,
)
from .support import IS_CURRENT, Connection, errors_of, new_client, recordings, rules_in
from .test_cases import EVERY_RULE_ON
from .test_odd_input import variations
from .test_replies import client_reading

STREAM = "InvokeModelWithResponseStream"
OPERATIONS = ["InvokeModel", STREAM, "in-stream", *["CountTokens"] * IS_CURRENT]
Q, ALIAS = user("q"), "a_b_823539cb"
STUCK = body(Q, assistant(call()), user("stop"))
REVIVED = body(Q, assistant(call()), user(result("a", [text(NO_RESULT)]), "stop"))
PICTURE = attached("image", "image/png", PNG)
ORPHAN = '[tool output] {"toolUseId": "b", "content": ["ok"]}'
SEARCH = {"type": "search_result", "source": "s", "title": "t", "content": [text("Seven.")]}
SUMMARY = {"type": "compaction", "content": "So far: little."}
NEW_ID = hashed_id("a_2", 0)


def reference(name):
    return {"type": "tool_reference", "tool_name": name}


def searched(*names):
    found = {
        "type": "tool_search_tool_search_result",
        "tool_references": list(map(reference, names)),
    }
    return {"type": "tool_search_tool_result", "tool_use_id": "s", "content": found}


def editing(*kinds):
    return {"context_management": {"edits": [{"type": f"clear_{k}_20251015"} for k in kinds]}}


def replying(*content, **fields):
    return body(Q, assistant(*content), user("next"), **fields)


def answered(*content):
    return body(Q, assistant(call()), user(*content))


def naming(name):
    found = result("a", [{"type": "tool_reference", "tool_name": name}])
    choice = {"type": "tool", "name": name}
    return body(Q, assistant(call("a", name)), user(found), tools=[tool(name)], tool_choice=choice)


# The rules, the body, what must go out, and the model or quirk if it is not any Claude.
CASES = [
    ("unanswered-call", STUCK, REVIVED),
    (
        "unanswered-call",
        body(Q, assistant(call()), assistant(call("b")), user(result("b"))),
        body(
            Q,
            assistant(call()),
            assistant(call("b")),
            user(result("a", [text(NO_RESULT)]), result("b")),
        ),
    ),
    (
        "unanswered-call",
        body(Q, assistant(call()), assistant()),
        body(Q, assistant(call()), user(result("a", [text(NO_RESULT)])), assistant()),
    ),
    (
        "duplicate-tool-id",
        body(Q, assistant(call()), system("s"), assistant(call()), user(result(), result())),
        body(
            Q,
            assistant(call()),
            system("s"),
            assistant(call(NEW_ID)),
            user(result(), result(NEW_ID)),
        ),
    ),
    (
        "reasoning-first",
        replying(SUMMARY, "t", thinking(), "a"),
        replying(SUMMARY, thinking(), "t", "a"),
        "reasoning-not-first",
    ),
    (
        "thinking-missing",
        {**answered(result()), **THINKING, "max_tokens": 2000, **editing("thinking", "tool_uses")},
        {**answered(result()), "max_tokens": 2000, **editing("tool_uses")},
    ),
    ("orphan-result", body(user(result("b"), "q")), body(user(ORPHAN, "q"))),
    ("results-first", answered("note", result()), answered(result(), "note")),
    (
        "results-first",
        body(Q, assistant(call()), user("wait"), user(result())),
        answered(result(), "wait"),
    ),
    (
        "blank-text",
        replying(text("a"), text("", cache_control=MARK), text(None)),
        replying(text("a", cache_control=MARK)),
    ),
    ("blank-text empty-message", replying(" "), body(user("q", "next"))),
    ("empty-message", body(Q, assistant("a"), user("")), body(Q, assistant("a"), user(CONTINUE))),
    ("blank-system", body(Q, system=[text(""), text("s")]), body(Q, system=[text("s")])),
    (
        "empty-tool-result",
        answered(result("a", "", is_error=True)),
        answered(result("a", NO_OUTPUT, is_error=True)),
    ),
    (
        "empty-tool-result",
        answered(result("a", [text("")])),
        answered(result("a", [text(NO_OUTPUT)])),
    ),
    ("tool-spec-name", naming("a.b"), naming(ALIAS)),
    (
        "tool-spec",
        body(Q, tools=[tool(input_schema={}, description=""), tool(description="")]),
        body(Q, tools=[tool(description="")]),
    ),
    (
        "tool-name",
        body(Q, assistant(call("a", "")), user(result())),
        body(Q, assistant(call("a", "unnamed")), user(result())),
    ),
    (
        "tool-use-id",
        body(Q, assistant(call("f.g:0")), user(result("f.g:0"))),
        body(Q, assistant(call("f_g_0_2aa82f8bc54977e5")), user(result("f_g_0_2aa82f8bc54977e5"))),
    ),
    (
        "tool-input",
        body(Q, assistant(call(input='{"k": 1}')), user(result())),
        body(Q, assistant(call(input={"k": 1})), user(result())),
    ),
    (
        "result-json",
        answered(result("a", ["bare", {"k": 1}])),
        answered(result("a", [text("bare"), text('{"k": 1}')])),
    ),
    (
        "duplicate-tool-id",
        body(Q, assistant(call()), user(result()), user(result())),
        answered(result()),
    ),
    (
        "misplaced-block",
        body(user("q", call())),
        body(user("q", '[tool call] {"toolUseId": "a", "name": "f", "input": {}}')),
    ),
    (
        "image-format",
        body(user("q", attached("image", "image/png", JPEG))),
        body(user("q", attached("image", "image/jpeg", JPEG))),
    ),
    ("image-format", body(user("q", attached("image", "png", PNG))), body(user("q", PICTURE))),
    (
        "cache-point",
        replying(thinking(cache_control=MARK), "a"),
        body(user(text("q", cache_control=MARK)), assistant(thinking(), "a"), user("next")),
    ),
    ("unsigned-reasoning", replying(thinking(""), "a"), replying(text("a"))),
    (
        "missing-field",
        replying({"type": "thinking", "signature": "s"}, "a"),
        replying(thinking("s", thinking=""), "a"),
    ),
    ("extra-field", replying(text("a", index=0, id="x", parsed_output=None)), replying(text("a"))),
    (
        "extra-field tool-input",
        body(Q, assistant(call(index=1, partial_json='{"k": 1}')), user(result())),
        body(Q, assistant(call(input={"k": 1})), user(result())),
    ),
    (
        "unsupported-reasoning",
        replying({"type": "reasoning_content", "reasoning_content": {}}, "a"),
        replying(text("a")),
    ),
    ("stale-reasoning", replying(thinking("stale"), "a"), replying(text("a"))),
    (
        "trailing-assistant",
        body(Q, assistant("so")),
        body(Q, assistant("so"), user(text(CONTINUE))),
        SONNET_4_6,
    ),
    ("prefill-whitespace", body(Q, assistant("so ")), body(Q, assistant("so"))),
    (
        "leading-assistant",
        body(assistant("hi"), Q),
        body(user(text(START)), assistant("hi"), Q),
        "leading-assistant",
    ),
    ("alternating-roles", body(Q, Q), body(user("q", "q")), "same-role-twice"),
    (
        "system-role",
        body(system("one"), Q, system("two"), system="s"),
        body(Q, user("[system message] two"), system=[text("s"), text("one")]),
        "system-message",
    ),
    ("sampling", body(Q, temperature=0.5, top_p=0.5), body(Q, temperature=0.5)),
    ("max-tokens", body(Q, max_tokens=10**6), body(Q, max_tokens=8192), "max-tokens"),
    (
        "thinking-missing",
        {**answered(result()), **THINKING, "max_tokens": 2000},
        {**answered(result()), "max_tokens": 2000},
    ),
    (
        "thinking-type",
        body(Q, max_tokens=2000, **THINKING),
        body(Q, max_tokens=2000, thinking={"type": "adaptive"}),
        OPUS_4_8,
    ),
    ("lone-surrogate", body(user("\ud83d")), body(user("\ufffd")), "lone-surrogate"),
    (
        "unsupported-cache",
        body(user(text("q", cache_control=MARK)), tools=[tool(cache_control=MARK)]),
        body(user(text("q")), tools=[tool()]),
        "cache",
    ),
    (
        "cache-limits",
        body(user(*[text("q", cache_control=MARK)] * 5)),
        body(user("q", *[text("q", cache_control=MARK)] * 4)),
    ),
    (
        "result-image",
        answered(result("a", [PICTURE], is_error=True)),
        answered(
            result(
                "a", [text("[the image from this tool result follows the results]")], is_error=True
            ),
            FROM_TOOL,
            PICTURE,
        ),
    ),
    (
        "refused-attachment",
        answered(result("a", [PICTURE, attached("image", "image/png", PNG[:300])])),
        answered(result("a", [PICTURE, text("[image removed: it could not be read]")])),
    ),
    (
        "document-format",
        body(user("q", attached("document", "application/pdf", PNG))),
        body(user("q", PICTURE)),
    ),
    (
        "attachment-count",
        answered(result("a", [PICTURE] * 21)),
        answered(
            result(
                "a",
                [text("[image removed: the conversation has too many attachments]")]
                + [PICTURE] * 20,
            )
        ),
        CLAUDE_3,
    ),
    (
        "forced-tool-choice",
        body(Q, tools=[tool()], tool_choice={"type": "any"}),
        body(Q, tools=[tool()]),
        "any-tool",
    ),
    (
        "tool-reference mixed-result",
        {**answered(result("a", [reference("f"), reference("gone")])), "tools": [tool()]},
        {
            **answered(result("a", [reference("f")]), output('[tool reference] "gone"')),
            "tools": [tool()],
        },
    ),
    (
        "mixed-result",
        {**answered(result("a", [text("t"), reference("f")]), "q"), "tools": [tool()]},
        {**answered(result("a", [reference("f")]), output("t"), "q"), "tools": [tool()]},
        "mixed-tool-reference",
    ),
    (
        "mixed-result",
        answered(result("a", [SEARCH, text("t")], cache_control=MARK)),
        answered(result("a", [SEARCH]), text(output("t"), cache_control=MARK)),
        "mixed-search-result",
    ),
    (
        "system-position",
        body(system("one"), Q, assistant("a"), system("two"), Q),
        body(Q, assistant("a"), Q, system("two"), system=[text("one")]),
        "system-position",
    ),
    (
        "tool-reference",
        replying(searched("f", "gone"), tools=[tool()]),
        replying(searched("f"), '[tool reference] "gone"', tools=[tool()]),
    ),
    (
        "tool-reference",
        {**answered(result("a", [reference("f")])), "tools": [tool()]},
        {**answered(result("a", [text('[tool reference] "f"')])), "tools": [tool()]},
        "tool-reference",
    ),
    (
        "refused-attachment",
        answered(
            result("a", [{"type": "image", "source": {"type": "url", "url": "https://a.invalid"}}])
        ),
        answered(result("a", [text("[image removed: this model cannot read it from a URL]")])),
    ),
    ("unknown-setting", body(Q, anthropic_beta=["new"]), body(Q), "beta"),
    ("strict-tools", body(Q, tools=[tool(strict=True)]), body(Q, tools=[tool()]), "strict"),
]


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_case(case, operation, bedrock, client):
    rules, given, expected, model = (*case, CLAUDE)[:4]
    if "." not in model:
        bedrock.define_model(model, rejects=[model])
    if operation == "in-stream":
        bedrock.reject_in_stream, operation = True, STREAM
    reports = []
    bedrock_guard.install(rules=EVERY_RULE_ON, on_repair=reports.append)
    for _ in range(2):
        invoke(client, model, given, operation)
    first, *_, last = (received.request for received in bedrock.requests)
    if operation == "CountTokens":
        first, last = (
            json.loads(base64.b64decode(x["input"]["invokeModel"]["body"])) for x in (first, last)
        )
    assert (first, last) == (given, expected)
    assert errors_of(bedrock) == [True, False, False]
    assert rules_in(reports) == set(rules.split()) and len(reports) == 2
    for repair in reports[0].repairs:
        value = given
        for key in repair.path.split("."):
            value = value[int(key) if key.isdigit() else key]


@pytest.mark.parametrize(
    "accepted",
    [
        body(Q, assistant(call(), call("b")), user(result("b")), user(result(), "more")),
        body(Q, assistant(call()), assistant(call("b")), user(result(), result("b"))),
        body(assistant("hi"), Q, Q, system("s"), system(), assistant(), tools=[], system=""),
        replying(text("a", citations=None, cache_control=None), " ", "b", system=[]),
        body(
            Q,
            assistant(call("x" * 99, "made.up", caller={"type": "direct"})),
            user(result("x" * 99, "")),
        ),
        body(
            Q,
            assistant(call()),
            user(result()),
            assistant(call()),
            user(result("a", [])),
            tools=[tool("x" * 128)],
        ),
        body(user(attached("document", "application/pdf", files.pdf()))),
        replying({"type": "server_tool_use", "id": "s.1", "name": "web_search", "input": {}}),
    ],
)
def test_what_claude_accepts_is_left_alone(accepted):
    assert MockBedrock().judge("example.any:prompt/", accepted) is None
    assert bedrock_guard.repair({"body": accepted}).repairs == ()


@pytest.mark.parametrize(
    ("error", "given", "expected"),
    [
        (
            "messages.1.content.0.text.new: Extra inputs are not permitted",
            replying(text("a", new=1), thinking(new=1), text("b", new=2)),
            replying("a", thinking(new=1), "b"),
        ),
        (
            "tools.0.custom.new: Extra inputs are not permitted",
            body(Q, tools=[tool(new=1)]),
            body(Q, tools=[tool()]),
        ),
        (
            "system.0.cache_control.ephemeral.scope: Extra inputs are not permitted",
            body(Q, system=[text("s", cache_control={**MARK, "scope": "x"})]),
            body(Q, system=[text("s", cache_control=MARK)]),
        ),
        (
            "context_management: Extra inputs are not permitted",
            body(Q, context_management={}),
            None,
        ),
        (
            "tools.0.custom.strict: Extra inputs are not permitted",
            body(Q, tools=[tool(strict=True)]),
            None,
        ),
        (
            "tools.0.custom.input_schema.new: Extra inputs are not permitted",
            body(Q, tools=[tool(new=1)]),
            None,
        ),
        (
            "messages: text content blocks must contain non-whitespace text",
            replying("a", " "),
            replying(text("a")),
        ),
        (
            "system: text content blocks must contain non-whitespace text",
            body(Q, system=" "),
            body(Q),
        ),
        (
            "tool_use.name: String should match pattern",
            body(Q, assistant(call("a", "a.b")), user(result())),
            body(Q, assistant(call("a", "a_b")), user(result())),
        ),
        ("Input tag 'new' found using 'type' does not match", replying({"type": "new"}), None),
    ],
)
def test_what_waits_for_its_own_error(error, given, expected):
    assert bedrock_guard.repair({"body": given}).request["body"] is given
    assert bedrock_guard.repair({"body": given}, error=error).request["body"] == (expected or given)


def test_an_image_is_scaled_and_a_long_name_aliased_after_their_errors(bedrock, client, reports):
    wide = attached("image", "image/png", files.picture("png", 8001, 1))
    bedrock.fail("tools.0.custom.name: String should have at most 64 characters")
    bedrock.default_reply = lambda received: [use("b", received.request["tools"][0]["name"])]
    request = body(
        user("q", wide), assistant(call("a", "x" * 65)), user(result()), tools=[tool("x" * 65)]
    )
    assert invoke(client, CLAUDE, request)[0]["name"] == "x" * 65
    assert rules_in(reports) == {"tool-spec-name", "image-size"}
    assert b"x" * 65 not in bedrock.requests[-1].body


@pytest.mark.parametrize("operation", ["InvokeModel", STREAM])
def test_the_callers_own_names_come_back(operation, bedrock, client, reports):
    bedrock.default_reply = [use("b", ALIAS, input={"name": ALIAS}), {"text": ALIAS}]
    for _ in range(2):
        assert invoke(client, CLAUDE, naming("a.b"), operation)[0]["name"] == "a.b"
    reply = client.invoke_model(modelId=CLAUDE, body=json.dumps(naming("a.b")))
    data = reply["body"].read()
    assert data.count(ALIAS.encode()) == 2
    assert reply["ResponseMetadata"]["HTTPHeaders"]["content-length"] == str(len(data))


def test_any_error_brings_the_general_rules_and_a_body_is_unread_until_then(
    bedrock, client, reports, clock, monkeypatch
):
    reads, loads = [], exact_json.loads
    monkeypatch.setattr(exact_json, "loads", lambda data: reads.append(1) or loads(data))
    invoke(client, CLAUDE, REVIVED)
    assert not reads
    bedrock.fail("A wording that nobody has seen")
    for clock.now in (0, 1):
        invoke(client, CLAUDE, STUCK)
    assert errors_of(bedrock) == [False, True, False, False] and len(reads) == 2
    clock.now = 700
    invoke(client, CLAUDE, REVIVED)
    assert len(reads) == 2


def test_a_message_with_no_content_key_is_remembered(bedrock, client, reports, caplog):
    request = body(Q, {"role": "user"}, assistant(thinking("stale"), "a"), Q)
    invoke(client, CLAUDE, request)
    assert "ERROR" not in caplog.text and not bedrock.requests[-1].error


def test_report_mode(bedrock, client):
    reports = []
    bedrock_guard.install(mode="report", on_repair=reports.append)
    with pytest.raises(ClientError):
        invoke(client, CLAUDE, STUCK)
    assert errors_of(bedrock) == [True]
    assert (rules_in(reports), reports[0].applied) == ({"unanswered-call"}, False)


def test_never_worse_once_a_fact_is_remembered(bedrock, client, reports):
    invoke(client, CLAUDE, STUCK)
    bedrock.requests.clear()
    bedrock.judge = lambda model_id, request: None
    bedrock.fail("A model that wants it the other way")
    data = json.dumps(STUCK, indent=1).encode()
    invoke(client, CLAUDE, data)
    assert [received.body == data for received in bedrock.requests] == [False, True]


@pytest.mark.parametrize(
    "data",
    [
        b'{"inputText": ""}',
        json.dumps({"messages": STUCK["messages"]}),
        json.dumps({"anthropic_version": VERSION, "messages": "q"}),
        b"\xff not JSON",
        b"[" * 10**5,
        io.BytesIO(json.dumps(STUCK).encode()),
    ],
    ids=["embedding", "another model", "no list", "not JSON", "too deep", "a file"],
)
def test_other_bodies_behave_as_with_no_guard(data, bedrock, client, reports, caplog):
    invoke(client, CLAUDE, STUCK)  # so that bodies are read
    for records in (bedrock.requests, reports, caplog.records):
        records.clear()
    bedrock.fail("messages: text content blocks must be non-empty")
    with pytest.raises(ClientError):
        client.invoke_model(modelId=CLAUDE, body=data)
    data = data.getvalue() if isinstance(data, io.BytesIO) else data
    assert [received.body for received in bedrock.requests] == [
        data.encode() if isinstance(data, str) else data
    ]
    assert not reports and not caplog.records


@pytest.mark.parametrize(
    "form",
    [
        json.dumps,
        lambda b: json.dumps(b).encode(),
        lambda b: bytearray(json.dumps(b), "ascii"),
        dict,
    ],
)
def test_repair_gives_back_the_type_that_it_was_given(form):
    request = types.MappingProxyType({"modelId": CLAUDE, "body": form(STUCK)})
    repaired, [repair] = bedrock_guard.repair(request)
    assert type(repaired["body"]) is type(request["body"]) and repaired["body"] == form(REVIVED)
    assert repair.path == "messages.1.content.0"
    assert bedrock_guard.repair(repaired).request is repaired


def test_text_outside_ascii_is_not_escaped(bedrock, client, reports):
    invoke(client, CLAUDE, body(user("\u043f\u0440\u0438 \ud83d", "")))
    assert b'"' + "\u043f\u0440\u0438".encode() + rb' \ud83d"' in bedrock.requests[-1].body


def test_overflow_counts_from_the_last_summary_and_keeps_it():
    dead, live = [user("x" * 9000), assistant("a")] * 20, [user("y" * 900), assistant("a")] * 20
    request = body(*dead, Q, assistant(SUMMARY, "a"), *live, Q)
    error = "prompt is too long: 3 tokens > 2 maximum"
    sent = bedrock_guard.repair(request, rules=EVERY_RULE_ON, error=error).request["messages"]
    assert sent[:42] == request["messages"][:42]
    assert 7 <= sent.count(live[0]) <= 11


def test_no_number_in_a_body_changes():
    numbers = "[1e400, 0.12345678901234567890123]"
    data = json.dumps(body(Q, assistant(call(input={"k": "N"})))).replace('"N"', numbers)
    assert numbers in bedrock_guard.repair({"body": data}).request["body"]


@pytest.mark.parametrize(
    "shape", [lambda b: b, lambda b: {"body": b}, lambda b: {"modelId": "m", "body": json.dumps(b)}]
)
def test_check_and_fix(shape, tmp_path, capsys):
    path = tmp_path / "body.json"
    path.write_text(json.dumps(shape(STUCK)))
    assert main(["check", str(path)]) == 1
    assert capsys.readouterr().out.startswith("unanswered-call  messages.1.content.0  ")
    assert main(["fix", str(path)]) == 0
    assert json.loads(capsys.readouterr().out) == shape(REVIVED)


def test_accepted_bodies_go_out_byte_for_byte_while_every_general_rule_is_remembered(
    bedrock, client, reports
):
    facts = frozenset([Flag.READ_BODIES])
    draft = types.SimpleNamespace(request={}, native=lambda *keys: keys)
    bodies = [recording["body"] for recording in recordings("invoke-accepted")]
    for recording in recordings("anthropic-api-accepted", decode=False):
        bodies.append(json.dumps({**recording["request"], "anthropic_version": VERSION}))
    judge, bedrock.judge = bedrock.judge, lambda *_: None  # some are from Anthropic's own API
    for data in bodies:
        draft.request = json.loads(data)
        model = Model(client.meta.endpoint_url, "m", "InvokeModel")
        learn(model, None, draft, [Lesson(None, facts, Scope.MODEL)])
        count = len(reports)
        client.invoke_model(modelId="m", body=data)
        assert (bedrock.requests.pop().body == data.encode()) == (len(reports) == count)
    assert not bedrock.requests and len(bodies) > 1200
    assert rules_in(reports) <= {"image-format"}
    bedrock.judge = judge
    client.invoke_model(modelId="m", body=json.dumps({**draft.request, **STUCK}))
    assert errors_of(bedrock) == [False]  # so bodies were indeed read and repaired up front


def test_recorded_replies_and_streams_come_back_intact(bedrock, reports):
    def replying_with(make_raw, headers):
        client = new_client()
        client.meta.events.register(
            "before-send", lambda request, **_: AWSResponse(request.url, 200, headers, make_raw())
        )
        return client

    invoke(new_client(), CLAUDE, STUCK)  # so that bodies are read, and aliases go out
    for recording in recordings("invoke-replies"):
        raw, request = recording["reply"].encode(), json.loads(recording["body"])
        request["tools"] = [*request.get("tools", []), tool("a.b")]
        client = replying_with(
            lambda raw=raw: HTTPResponse(io.BytesIO(raw), preload_content=False), {}
        )
        assert client.invoke_model(modelId=CLAUDE, body=json.dumps(request))["body"].read() == raw
    for recording in recordings("invoke-streams"):
        raw, request = base64.b64decode(recording["reply"]), json.loads(recording["body"])
        request["tools"] = [*request.get("tools", []), tool("a.b")]
        guarded, unguarded = (
            list(
                client_reading(Connection(raw)).invoke_model_with_response_stream(
                    modelId=CLAUDE, body=data
                )["body"]
            )
            for data in (json.dumps(request), b"{}")
        )
        assert guarded == unguarded and len(guarded) > 3
    assert len(reports) == 1 + 12 + 20


# What both formats can express, and repair by the same rules.
_IDS = st.sampled_from(["a", "b", "c|"])
_TEXTS = st.sampled_from([{"text": "t"}, {"text": "u"}, {"text": ""}, {"text": None}])
_CALLS = st.builds(
    use, _IDS, st.sampled_from(["f", "", None]), input=st.sampled_from([{}, '{"k": 1}', [1], None])
)
_RESULTS = st.one_of(
    st.builds(res, _IDS, st.sampled_from(["ok", "other", img("png", JPEG)])),
    st.builds(empty, _IDS, status=st.just("error")),
)
_ROUNDS = st.tuples(
    st.lists(st.one_of(_TEXTS, _CALLS, st.just(R())), max_size=3),
    st.lists(_RESULTS, max_size=3),
    st.lists(st.one_of(_TEXTS, _CALLS, st.just(img("jpeg"))), max_size=2),
)
_HISTORIES = st.lists(_ROUNDS, min_size=1, max_size=3).map(
    lambda rounds: [U("q"), *(m for a, r, u in rounds for m in (A("t", *a), U(*r, *u, "q")))]
)


@given(_HISTORIES)
def test_both_formats_give_the_same_repair(history):
    request = req(*history, tools=[spec()])
    converse, converse_repairs = bedrock_guard.repair(request)
    repaired, repairs = bedrock_guard.repair({"body": from_converse(request)})
    assert repaired["body"] == from_converse(converse)
    assert [each.rule for each in repairs] == [each.rule for each in converse_repairs]


@given(_HISTORIES, st.data(), st.sampled_from([CLAUDE, SONNET_4_6, OPUS_4_8]))
def test_any_body_is_healed_and_unknown_kinds_and_keys_survive(history, data, model):
    request, judge = from_converse({"messages": history}), MockBedrock().judge
    messages = []
    for n, message in enumerate(request["messages"]):
        blocks = [
            b
            if b.get("text", "t") in ("", None) or b["type"] == "tool_result"
            else {**b, "later": f"K{n}.{m}."}
            for m, b in enumerate(message["content"])
        ]
        blocks.append({"type": "new_kind", "later": f"K{n}.new."})
        cut = data.draw(st.integers(0, len(blocks)))  # Claude reads neighbours as one turn
        messages += [
            {**message, "content": part}
            for part in (blocks[:cut], blocks[cut:])
            if part or data.draw(st.booleans())
        ]
    request = {**request, "messages": messages, "later": "K."}
    before = copy.deepcopy(request)
    repaired = bedrock_guard.repair({"body": request}).request["body"]
    assert judge("example.any:prompt/", repaired) is None
    assert bedrock_guard.repair({"body": repaired}).repairs == ()
    for _ in range(4):
        if refusal := judge(model, repaired):
            repaired = bedrock_guard.repair({"body": repaired}, error=refusal.message).request[
                "body"
            ]
    assert set(re.findall(r"K[\w.]*", json.dumps(repaired))) >= set(
        re.findall(r"K\d[\w.]*\.(?=\")", json.dumps(request))
    )
    assert request == before


def test_junk_anywhere_in_a_body_raises_nothing():
    rich = body(
        user("q", PICTURE, attached("document", "application/pdf", files.pdf())),
        assistant(thinking(), text("", cache_control=MARK), call(index=1)),
        user(result("b", [text("ok"), PICTURE], is_error=True)),
        system=[text("s")],
        tools=[tool("a.b")],
        tool_choice={"type": "any"},
        **THINKING,
    )
    always = {name: "always" for name, rule in RULES.items() if rule.assumes is not None}
    errors = (
        None,
        "Could not process image",
        "The PDF specified was not valid",
        "prompt is too long: 9 tokens > 1 maximum",
    )
    for changed, _ in variations(rich):
        try:
            data = json.dumps(changed)
        except (TypeError, ValueError):
            continue
        for rules, error in zip((always, None, None, EVERY_RULE_ON), errors, strict=True):
            assert json.loads(
                bedrock_guard.repair({"body": data}, rules=rules, error=error).request["body"]
            )


@pytest.mark.parametrize("rounds", [2, 30])
def test_a_mark_on_a_blank_text_is_kept_however_many_blanks_go(rounds):
    calls = [[assistant("", call(f"t{n}")), user(result(f"t{n}"))] for n in range(rounds)]
    calls[-1][0]["content"][0]["cache_control"] = MARK
    repaired, _ = bedrock_guard.repair(body(Q, *(each for pair in calls for each in pair)))
    assert json.dumps(repaired).count("cache_control") == 1
