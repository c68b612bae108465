"""Writes model invocation logs, as S3 and as CloudWatch Logs hand them over."""

import gzip
import json

from .anthropic_notation import assistant, body, call, user
from .cases.notation import CLAUDE, NOVA, A, U, req, res, use

_PADDING = "Where is my order? " * 50
_BODIES = [
    ("Converse", NOVA, req(U("", _PADDING))),
    ("InvokeModel", CLAUDE, body(user(_PADDING), assistant(call()), user("stop"))),
    ("InvokeModel", "amazon.titan-embed-text-v2:0", {"inputText": _PADDING}),
    ("Converse", NOVA, None),
    *[("ConverseStream", CLAUDE, req(U(_PADDING), A("t", use("a")), U(res("a"))))] * 6,
]


_HOUR = "AWSLogs/123456789012/BedrockModelInvocationLogs/us-east-1/2026/06/06/07"


def records(count):
    """Of each ten, two have a fault, one is no conversation, and one has its body in a file."""
    for number in range(count):
        operation, model_id, request = _BODIES[number % 10]
        path = f"s3://bucket/{_HOUR}/data/id-{number}_input.json.gz"
        held = {"inputBodyJson": request} if request else {"inputBodyS3Path": path}
        yield {
            "schemaType": "ModelInvocationLog",
            "requestId": f"id-{number}",
            "operation": operation,
            "modelId": model_id,
            "input": {"inputContentType": "application/json", **held},
        }


def rejected(code):
    return {"schemaType": "ModelInvocationLog", "requestId": "no", "errorCode": code}


def write_gzipped(path, *values):
    path.write_bytes(gzip.compress("".join(f"{json.dumps(v)}\n" for v in values).encode(), 1))


def write_bucket(folder, count):
    """As S3 delivers it, with three rejected calls. Each large body has a fault."""
    hour = folder / _HOUR
    (hour / "data").mkdir(parents=True)
    (hour / "amazon-bedrock-logs-permission-check").touch()
    (hour / "data" / "amazon-bedrock-logs-permission-check").touch()
    write_gzipped(hour / "20260606T070102Z_9f2a.json.gz", *records(count))
    codes = ("ThrottlingException", "ValidationException", "ValidationException")
    write_gzipped(hour / "20260606T070602Z_01bc.json.gz", *map(rejected, codes))
    for number in range(3, count, 10):
        write_gzipped(hour / f"data/id-{number}_input.json.gz", req(U("", _PADDING * 110)))
        write_gzipped(hour / f"data/id-{number}_output.json.gz", {"output": {"message": A("ok")}})
    return hour


def write_as_s3(path, count):
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.writelines(f"{json.dumps(record)}\n" for record in records(count))


def write_as_events(path, count, indent=4):
    with open(path, "w") as file:
        file.write('{\n    "events": [\n')
        for number, record in enumerate(records(count)):
            event = {"logStreamName": "aws/bedrock/modelinvocations", "message": json.dumps(record)}
            file.write("," * bool(number) + json.dumps(event, indent=indent))
        file.write('\n    ],\n    "searchedLogStreams": []\n}\n')
