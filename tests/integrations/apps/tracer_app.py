"""Switches a tracer and the guard on and off in the order given, and calls after each step.

Prints, for each step, whether calls were repaired and how many spans ended. Nothing is exported.
"""

import contextlib
import json
import sys

import boto3
import botocore.client
from botocore.exceptions import ClientError

import bedrock_guard


class OpenTelemetry:
    def __init__(self):
        from opentelemetry.instrumentation.botocore import BotocoreInstrumentor
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        self.exporter, provider = InMemorySpanExporter(), TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.start = lambda: BotocoreInstrumentor().instrument(tracer_provider=provider)
        self.stop = BotocoreInstrumentor().uninstrument

    @contextlib.contextmanager
    def recording(self, spans):
        self.exporter.clear()
        yield
        spans += self.exporter.get_finished_spans()


class XRay:
    def __init__(self):
        from aws_xray_sdk.core import patch, xray_recorder

        self.recorder = xray_recorder
        self.recorder.configure(sampling=False, emitter=self)
        self.start = lambda: patch(["botocore"])

    def send_entity(self, entity):
        pass

    def stop(self):  # X-Ray has no way off for botocore; its other patches leave like this
        from aws_xray_sdk.ext.util import unwrap

        unwrap(botocore.client.BaseClient, "_make_api_call")

    @contextlib.contextmanager
    def recording(self, spans):
        with self.recorder.in_segment("app") as segment:
            yield
        spans += [each for each in segment.subsegments if not each.in_progress]


class Sentry:
    def __init__(self):
        import sentry_sdk

        self.sdk, self.ended = sentry_sdk, []

    def start(self):
        from sentry_sdk.integrations.boto3 import Boto3Integration
        from sentry_sdk.transport import Transport

        class Nowhere(Transport):
            def capture_envelope(self, envelope):
                pass

        self.sdk.init(
            dsn="http://key@127.0.0.1/1",
            transport=Nowhere,
            before_send_span=lambda span, hint: self.ended.append(span) or span,
            traces_sample_rate=1,
            default_integrations=False,
            integrations=[Boto3Integration()],
        )

    def stop(self):
        self.sdk.get_global_scope().set_client(None)

    @contextlib.contextmanager
    def recording(self, spans):
        self.ended.clear()
        with self.sdk.start_span(name="app"):
            yield
        spans += [span for span in self.ended if "Converse" in span["name"]]


def call(model):
    """Needs a repair before sending, an alias, and a resend."""
    client = boto3.client("bedrock-runtime")
    spec = {"name": "a.b", "inputSchema": {"json": {"type": "object"}}}
    request = {
        "messages": [
            {"role": "user", "content": [{"text": ""}, {"text": "q"}]},
            {"role": "assistant", "content": [{"text": "so"}]},
        ],
        "toolConfig": {"tools": [{"toolSpec": spec}]},
    }
    repaired = []
    for send in (
        lambda: client.converse(modelId=f"{model}1", **request),
        lambda: list(client.converse_stream(modelId=f"{model}2", **request)["stream"]),
    ):
        try:
            repaired.append("'a.b'" in str(send()))
        except ClientError:
            repaired.append(False)
    return repaired


name, model, *steps = sys.argv[1:]
tracer = {"opentelemetry": OpenTelemetry, "xray": XRay, "sentry": Sentry}[name]()
actions = {
    "+guard": bedrock_guard.install,
    "-guard": bedrock_guard.uninstall,
    "+tracer": tracer.start,
    "-tracer": tracer.stop,
}
for number, step in enumerate(steps):
    actions[step]()
    spans = []
    with tracer.recording(spans):
        repaired = call(f"{model}:{number}")
    print(json.dumps([repaired, len(spans)]))
