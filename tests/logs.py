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


def records(count):
    """Of each ten, two have a fault and two hold no conversation."""
    for number in range(count):
        operation, model_id, request = _BODIES[number % 10]
        held = {"inputBodyJson": request} if request else {"inputBodyS3Path": "s3://logs/large"}
        yield {
            "schemaType": "ModelInvocationLog",
            "requestId": f"id-{number}",
            "operation": operation,
            "modelId": model_id,
            "input": {"inputContentType": "application/json", **held},
        }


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
