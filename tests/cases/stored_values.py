import base64
import datetime
import enum
import uuid
from decimal import Decimal

from boto3.dynamodb.types import Binary

from .. import files
from .notation import (
    CP,
    NO_OUTPUT,
    PNG,
    A,
    Case,
    R,
    U,
    doc,
    earlier,
    empty,
    img,
    req,
    res,
    spec,
    unchanged,
    use,
)


class Colour(enum.Enum):
    RED = ("red", Decimal(1))


def exchange(call=None, result=None):
    return req(U("q"), A(call or use("a")), U(result or res("a")))


def reply(*content):
    return req(U("q"), A(*content), U("next"))


def stored(name, rules, request, wire, **options):
    return Case(name, rules, request, wire, fits_a_file=False, **options)


def citing(number):
    place = {"documentChar": {"documentIndex": number(0), "start": number(0), "end": number(5)}}
    return reply(
        {"citationsContent": {"content": [{"text": "a"}], "citations": [{"location": place}]}}
    )


def base64_of(data):
    return base64.b64encode(data).decode()


VALUES = [
    (Decimal(3), 3),
    (Decimal("0.1"), 0.1),
    (Decimal("1E+2"), 100),
    (Decimal("1E+30"), 1e30),
    (Decimal(10**37 + 1), 10**37 + 1),
    (Decimal("0.12345678901234567890123"), "0.12345678901234567890123"),
    (Decimal("1E-400"), "1E-400"),
    (Decimal("NaN"), "NaN"),
    (datetime.date(2026, 1, 2), "2026-01-02"),
    (
        datetime.datetime(2026, 1, 2, 3, 4, tzinfo=datetime.timezone.utc),
        "2026-01-02T03:04:00+00:00",
    ),
    (datetime.time(3, 4), "03:04:00"),
    (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    (Colour.RED, ["red", 1]),
    ({Decimal(10), Decimal(9), "b", "a"}, [9, 10, "a", "b"]),
    ({datetime.date(2026, 1, 2): (1,)}, {"2026-01-02": [1]}),
]
PNG_TEXT = base64_of(PNG)

CASES = [
    *(
        stored(
            f"stored {type(value).__name__} {exact}",
            "json-value",
            exchange(use("a", input={"k": [value]}), res("a", {"json": {"k": value}})),
            exchange(use("a", input={"k": [exact]}), res("a", {"json": {"k": exact}})),
        )
        for value, exact in VALUES
    ),
    stored("citation indices from DynamoDB", "json-value", citing(Decimal), citing(int)),
    stored(
        "a stored number in a summary call",
        "json-value missing-tool-config",
        req(U("q"), A(use("a", input={"k": Decimal(1)})), U("sum up"), tools=False),
        req(
            U("q"), A('[tool call] {"toolUseId": "a", "name": "f", "input": {"k": 1}}'), U("sum up")
        ),
    ),
    stored(
        "a stored number as a result's text",
        "json-value result-json",
        exchange(result=res("a", {"text": Decimal("2.5")})),
        exchange(result=res("a", "2.5")),
    ),
    *(
        stored(
            f"image as {name}",
            "blob",
            earlier(img("png", data)),
            earlier(img()),
            fails_unguarded=name == "Binary",
        )
        for name, data in [
            ("Binary", Binary(PNG)),
            ("base64 text", PNG_TEXT),
            ("base64 bytes", PNG_TEXT.encode()),
            ("wrapped base64", base64.encodebytes(PNG).decode()),
            ("unpadded URL-safe base64", base64.urlsafe_b64encode(PNG).decode().rstrip("=")),
            ("a data URL", f"data:image/png;base64,{PNG_TEXT}"),
        ]
    ),
    stored(
        "mislabelled base64 image and a PDF in a result",
        "blob image-format",
        exchange(result=res("a", img("jpg", PNG_TEXT), doc("d", "pdf", base64_of(files.pdf())))),
        exchange(result=res("a", img(), doc("d", "pdf"))),
    ),
    stored(
        "text document and redacted reasoning as Binary",
        "blob",
        req(
            U("q", doc(data=Binary(b"d29yZHM="))),
            A({"reasoningContent": {"redactedContent": Binary(b"x")}}, "a"),
            U("q"),
        ),
        req(
            U("q", doc(data=b"d29yZHM=")),
            A({"reasoningContent": {"redactedContent": b"x"}}, "a"),
            U("q"),
        ),
    ),
    unchanged("text file that holds base64", earlier(doc(data=PNG_TEXT.encode()))),
    Case(
        "None for the other kinds",
        "null-field",
        req(
            U({"text": "q", "image": None}),
            A({"text": None, **use("a", type=None)}),
            U({"text": None, **res("a", {"text": "ok", "json": None}, status=None)}),
            system=[{"text": "s", "cachePoint": None}],
        ),
        req(U("q"), A(use("a")), U(res("a")), system=["s"]),
    ),
    Case(
        "None for optional fields",
        "null-field",
        req(
            U(
                "q",
                {"image": {"format": "png", "source": {"bytes": PNG, "s3Location": None}}},
                {"cachePoint": {"type": "default", "ttl": None}},
            ),
            A(
                {
                    "reasoningContent": {
                        "reasoningText": {"text": "hmm", "signature": None},
                        "redactedContent": None,
                    }
                },
                "a",
            ),
            U("q"),
        ),
        req(U("q", img(), CP), A(R(None), "a"), U("q")),
    ),
    *(
        Case(f"block {block}", "null-field", reply(block, "a"), reply("a"))
        for block in (
            {},
            {"toolUse": None},
            {"text": None, "toolUse": None},
            {"SDK_UNKNOWN_MEMBER": {"name": "newKind"}},
            {"reasoningContent": {"SDK_UNKNOWN_MEMBER": {"name": "newKind"}}},
        )
    ),
    Case(
        "content of None",
        "null-field empty-message",
        req(U("a"), {"role": "assistant", "content": None}, U("b")),
        req(U("a", "b")),
    ),
    Case(
        "a result of one empty block",
        "null-field empty-tool-result",
        exchange(result=res("a", {})),
        exchange(result=res("a", NO_OUTPUT)),
    ),
    unchanged("None inside a tool's input", exchange(use("a", input={"k": None, "l": [None, {}]}))),
    Case(
        "no input and no content",
        "missing-field",
        exchange({"toolUse": {"toolUseId": "a", "name": "f"}}, {"toolResult": {"toolUseId": "a"}}),
        exchange(result=res("a", NO_OUTPUT)),
    ),
    Case(
        "a signature alone",
        "missing-field",
        reply({"reasoningContent": {"reasoningText": {"signature": "signed"}}}, "a"),
        reply(R(text=""), "a"),
    ),
    Case(
        "reasoning with neither text nor signature",
        "missing-field",
        reply({"reasoningContent": {"reasoningText": {}}}, "a"),
        reply("a"),
    ),
    Case(
        "a reply stored as a string",
        "bare-string",
        {"messages": [U("q"), {**A(), "content": "[1] Seven."}, U("q")]},
        req(U("q"), A("[1] Seven."), U("q")),
    ),
    Case(
        "strings in a list, in results and in the system prompt",
        "bare-string",
        {
            **req(tools=[spec()]),
            "system": "s",
            "messages": [
                {**U(), "content": ["q", img()]},
                A(use("a"), use("b")),
                U(empty("a", content="one"), empty("b", content=["two", {"text": "three"}])),
            ],
        },
        req(
            U("q", img()),
            A(use("a"), use("b")),
            U(res("a", "one"), res("b", "two", "three")),
            system=["s"],
        ),
    ),
    Case(
        "empty strings",
        "bare-string blank-system blank-text empty-message",
        {"system": "", "messages": [U("a"), {**A(), "content": ""}, U("b")]},
        req(U("a", "b")),
    ),
]
