"""Junk, and input shaped to be slow."""

import io
import sys
import tracemalloc
from decimal import Decimal

import pytest
from botocore.exceptions import ClientError, ParamValidationError

import bedrock_guard
from bedrock_guard._rules.order import RULES
from bedrock_guard.testing.service import MockBedrock

from .cases.notation import CP, PLAIN, THINKING, A, R, U, doc, img, req, res, spec, use
from .files import picture
from .support import new_client, on_wire

EVERYTHING_ALWAYS = {rule.name: "always" for rule in RULES.values() if rule.assumes is not None}
OPAQUE = object()
RICH = {
    "modelId": PLAIN,
    **req(
        U("q", doc(), img(), CP),
        A(R(), "t", use("a", input={"k": [1]})),
        U(res("a", "ok", {"json": {"k": 1}}, img(), status="success")),
        system=["s", CP],
        tools=[spec(description="d"), CP],
        choice={"tool": {"name": "f"}},
        extra=THINKING,
        temperature=1,
    ),
}
FAULTY = {**RICH, "messages": [A(" ", use("b|", "g.")), *RICH["messages"], U(res("c"))]}
FAULTY["toolConfig"] = {**RICH["toolConfig"], "tools": [spec("g.")]}


def junk():
    cycle = []
    cycle.append({"text": cycle})
    return [
        None,
        0,
        1.5,
        "",
        "x",
        b"x",
        (),
        ("x",),
        [],
        [[]],
        {},
        {"x": {}},
        cycle,
        io.BytesIO(b"a\n"),
    ]


def variations(value):
    """The value with each place in it replaced by each kind of junk, and that junk."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        for new, inserted in [*((each, each) for each in junk()), *variations(value[key])]:
            changed = value.copy()
            changed[key] = new
            yield changed, inserted


class Sent(Exception):
    pass


@pytest.mark.parametrize("original", [RICH, FAULTY], ids=["clean", "faulty"])
def test_junk_anywhere_gets_a_repair_or_what_botocore_does(original, caplog):
    def stop(params, **_):
        raise Sent(params["body"])

    def outcome(client, request):
        try:
            client.converse(**request)
        except Exception as error:
            holds_itself = (
                type(error) is RecursionError or "...}" in str(error) or "...]" in str(error)
            )
            return type(error), "" if holds_itself else str(error)

    plain, guarded = new_client(), new_client()
    bedrock_guard.attach(guarded)
    for client in (plain, guarded):
        client.meta.events.register("before-call", stop)
    for request, inserted in variations(original):
        repaired = bedrock_guard.repair(request).repairs
        bedrock_guard.repair(request, rules=EVERYTHING_ALWAYS)
        with_guard = outcome(guarded, request)
        if isinstance(inserted, io.BytesIO):
            assert inserted.tell() == 0
        without = outcome(plain, request)
        assert with_guard == without or (
            repaired and with_guard[0] in (Sent, ParamValidationError, without[0])
        )
    assert "ERROR" not in caplog.text


@pytest.mark.parametrize(
    "mistake",
    [
        {"mesages": [U("q")]},
        {"messages": "hi"},
        {"messages": [U("q", {"txt": "misspelt"}), A(use("a", input={"k": Decimal(1)}))]},
        {"messages": [U({"type": "text", "text": "hi"})]},
        req(U("q"), A(use("a", input={"k": OPAQUE})), U(res("a"))),
        {"messages": [A("a"), {"role": "user", "content": {"text": "hi"}}]},
        {"messages": [U("", {"toolUse": {"name": "f"}})]},
        {"messages": [U("q")], "system": {"text": "be kind"}},
        {"messages": [U("q"), A(use("a")), U(res("a"))], "toolConfig": None},
    ],
)
def test_a_call_site_mistake_gets_botocores_own_error(mistake, client):
    with pytest.raises(ParamValidationError) as usual:
        client.converse(modelId=PLAIN, **mistake)
    bedrock_guard.install()
    with pytest.raises(ParamValidationError) as guarded:
        client.converse(modelId=PLAIN, **mistake)
    assert str(guarded.value) == str(usual.value)


@pytest.mark.parametrize(
    "hopeless",
    [
        req(U(" ")),
        req(U(""), A(""), system=[" "]),
        req(U("q"), tools=[spec(), spec(description="other")]),
    ],
)
def test_what_has_no_honest_repair_is_left_to_fail(hopeless, client, reports):
    assert bedrock_guard.repair(hopeless) == (hopeless, ())
    with pytest.raises(ClientError):
        client.converse(modelId=PLAIN, **hopeless)


def test_tuples_are_read_as_lists(bedrock, client, reports):
    client.converse(
        modelId=PLAIN, messages=({"role": "user", "content": tuple(U("", "q")["content"])},)
    )
    assert bedrock.requests[0].request == req(U("q"))


def test_repair_says_what_it_takes():
    with pytest.raises(TypeError, match="keyword arguments"):
        bedrock_guard.repair("q")


AWKWARD = {
    "documents of one name": lambda n: req(U("q", *[doc()] * n)),
    "long names with one stem": lambda n: req(U("q", *(doc(f"{i // 2:>0200}") for i in range(n)))),
    "calls of one id": lambda n: req(U("q"), A(*[use("a|")] * n), U(*[res("a|")] * n)),
    "results of one id": lambda n: req(
        U("q"), A(use("a")), U(*(res("a", str(i)) for i in range(n)))
    ),
    "blank messages": lambda n: req(U("q"), *[A(" "), U("")] * (n // 2)),
    "blank replies": lambda n: req(*[U("q"), A("")] * (n // 2)),
    "blank questions": lambda n: req(U("q"), *[A("t"), U()] * (n // 2), U("q")),
    "blank blocks": lambda n: req(U(*[doc(), " ", CP] * (n // 3), "q")),
    "split results": lambda n: req(
        U("q"), *(A(use(f"i{i}")) for i in range(n)), *(U(res(f"i{i}")) for i in range(n))
    ),
    "orphans": lambda n: req(U("q"), A(*(use(f"i{i}") for i in range(n))), *[U(res("x"))] * n),
    "replies beside calls": lambda n: req(
        U("q"), *(A("t", use(f"i{i}")) for i in range(n)), U(*(res(f"i{i}") for i in range(n)))
    ),
    "replies before a call": lambda n: req(U("q"), *[A("t")] * n, A(use("a")), U(res("a"))),
    "keys that collide": lambda n: req(
        U("q"),
        A(use("a", input={chr(0xD800 + i % 999) + chr(0xD800 + i // 999): 1 for i in range(n)})),
        U(res("a")),
    ),
    "tools": lambda n: req(U("q"), tools=[spec(schema={})] * n),
}


def steps(request):
    return lines_run(lambda: bedrock_guard.repair(request, rules=EVERYTHING_ALWAYS))


def lines_run(function):
    """A measure of work that a busy machine cannot disturb."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(previous)
    return count


@pytest.mark.parametrize("name", AWKWARD)
def test_work_is_linear(name):
    assert steps(AWKWARD[name](1200)) < 4.5 * steps(AWKWARD[name](300))
    repaired, _ = bedrock_guard.repair(AWKWARD[name](1200 if name == "blank blocks" else 10_000))
    assert MockBedrock().judge(PLAIN, on_wire(repaired)) is None


def test_a_clean_history_is_not_copied():
    big = "x" * 2**20
    exchange = [
        U(big, img(data=img()["image"]["source"]["bytes"] + big.encode())),
        A(use("a")),
        U(res("a", big)),
    ]
    request = req(*exchange * 5000)
    bedrock_guard.repair(request)
    tracemalloc.start()
    try:
        assert bedrock_guard.repair(request).request is request
        assert tracemalloc.get_traced_memory()[1] < 10_000
    finally:
        tracemalloc.stop()


def test_a_schema_that_refers_to_itself_takes_linear_work():
    def request(count):
        subtypes = {
            f"S{n}": {"allOf": [{"$ref": "#/$defs/Base"}, {"properties": {f"p{n}": {}}}]}
            for n in range(count)
        }
        base = {"oneOf": [{"$ref": f"#/$defs/{name}"} for name in subtypes], "required": ["kind"]}
        return req(U("q"), tools=[spec(schema={**base, "$defs": {"Base": base, **subtypes}})])

    assert steps(request(24)) < 4.5 * steps(request(6))
    [tool] = bedrock_guard.repair(request(60), rules=EVERYTHING_ALWAYS).request["toolConfig"][
        "tools"
    ]
    schema = tool["toolSpec"]["inputSchema"]["json"]
    assert (len(schema["properties"]), schema["required"]) == (60, ["kind"])


def test_a_guarded_image_gets_no_label_that_guardrails_lack():
    image = {"format": "png", "source": {"bytes": picture("webp")}}
    request = req(U("q", {"guardContent": {"image": image}}))
    assert bedrock_guard.repair(request).request is request


def test_a_merged_schemas_references_still_lead_somewhere():
    shared = {"$ref": "#/anyOf/0/properties/a"}
    branches = [{"properties": {"a": {"type": "string"}, "b": shared}}, {"$ref": "#/$defs/c~1d"}]
    schema = {"anyOf": branches, "$defs": {"c/d": {"properties": {"c": {}}}}}
    repaired, _ = bedrock_guard.repair(
        req(U("q"), tools=[spec(schema=schema)]), rules=EVERYTHING_ALWAYS
    )
    target = schema = repaired["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"]["json"]
    for step in schema["properties"]["b"]["$ref"].split("/")[1:]:
        target = target[int(step) if step.isdigit() else step]
    assert (target, list(schema["properties"])) == ({"type": "string"}, ["a", "b", "c"])


def test_a_limit_with_a_comma_is_read_whole():
    error = "The maximum tokens you requested exceeds the model limit of 8,192."
    repaired, _ = bedrock_guard.repair(req(U("q"), maxTokens=9000), error=error)
    assert repaired["inferenceConfig"] == {"maxTokens": 8192}
