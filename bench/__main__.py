"""`make bench`: prints the tables of docs/performance.md. Arguments choose sections."""

import json
import logging
import os
import platform
import subprocess
import sys
import tempfile
import tracemalloc
from importlib.metadata import version
from pathlib import Path

import bedrock_guard
from bedrock_guard._engine import mend
from bedrock_guard._plan import DEFAULT_PLAN
from bedrock_guard.testing import frames
from bedrock_guard.testing.service import MockBedrock
from tests.support import RECORDINGS, recordings

from . import inputs, timing
from .peers import PEERS

SIZES = (10, 200, 2_000, 20_000)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def duration(seconds):
    return f"{seconds * 1e6:.3g} µs" if seconds < 9.99e-4 else f"{seconds * 1e3:,.1f} ms"


def hook_cost(requests, sent, prepare=lambda: None):
    """boto3's own time for what is sent, and the time that the installed hook adds."""
    bedrock_guard.uninstall()  # to forget
    bedrock_guard.install()
    prepare()
    plain, guarded = timing.unguarded(), timing.client()
    return timing.added(
        lambda: [plain.converse(**request) for request in sent],
        lambda: [guarded.converse(**request) for request in requests],
    )


def share(name, *requests):
    sent = [mend(request, DEFAULT_PLAN, may_alias=True).request for request in requests]
    whole, hook = hook_cost(requests, sent)
    [pure] = timing.best(lambda: [bedrock_guard.repair(request) for request in requests])
    row(name, duration(whole / len(requests)), f"{pure / whole:.1%}", f"{hook / whole:.1%}")


def clean():
    header("Clean request", "boto3's call", "`repair()`", "Hook")
    for size in SIZES:
        share(f"Agent, {size:,} messages", inputs.agent(size))
    share("Text only, 200 messages", inputs.chat(200))
    share("Reasoning and cache points, 200", inputs.thinking(200))
    share("A 2 kB image in each result, 200", inputs.screenshots(200))
    share("200 tool specs, 10 messages", inputs.agent(10, [f"tool{n}" for n in range(200)]))
    if RECORDINGS.exists():
        recorded = [recording["request"] for recording in recordings("accepted")]
        share(f"{len(recorded)} recorded requests, mean", *recorded)


def repaired():
    header("Request with faults", "boto3's call", "`repair()`", "Hook")
    for size in SIZES:
        share(f"One in ten, mixed, {size:,} messages", inputs.poisoned(size))
    for poison in inputs.POISONS:
        share(f"One in ten, {poison}, 2,000", inputs.poisoned(2_000, [poison]))
    share("Every tool aliased, 200", inputs.agent(200, ["mcp.search", "mcp.read"]))
    share("200 aliased specs, 10", inputs.agent(10, [f"mcp.tool{n}" for n in range(200)]))
    summary = inputs.agent(200)
    del summary["toolConfig"]
    share("Summary call with no `toolConfig`, 200", summary)


def remembered():
    header("Remembered, 200 messages", "boto3's call", "Hook")
    plain, thinking = inputs.agent(200), inputs.thinking(200)
    both = {**plain, "inferenceConfig": {"temperature": 0.5, "topP": 0.9}}
    late_text = inputs.agent(4)
    late_text["messages"][2]["content"].reverse()
    late_text["messages"][3]["content"].insert(0, {"text": "Here it is."})
    for name, rejects, teacher, request in (
        ("`sampling`", ["temperature-with-top-p"], both, both),
        ("`unsupported-cache`", ["cache"], thinking, thinking),
        (
            "Two layout rules, nothing to change",
            ["text-after-call", "result-not-first"],
            late_text,
            plain,
        ),
        ("`unsupported-reasoning`, in every reply", ["reasoning"], thinking, thinking),
    ):
        bedrock = MockBedrock()
        bedrock.define_model(inputs.MODEL, rejects=rejects)
        strict = timing.client(
            answer=lambda sent, b=bedrock: b.serve("Converse", inputs.MODEL, sent.body, {})
        )
        refusal = bedrock.judge(inputs.MODEL, request)
        healed = bedrock_guard.repair(request, error=refusal and refusal.message).request
        whole, hook = hook_cost([request], [healed], lambda c=strict, r=teacher: c.converse(**r))
        row(name, duration(whole), f"{hook / whole:.1%}")


def peers():
    header("Clean agent history", *(f"{size:,} messages" for size in SIZES))
    columns = []
    for size in SIZES:
        request = inputs.agent(size)
        passes = [make(request) for make in PEERS.values()]
        columns.append(timing.best(lambda r=request: bedrock_guard.repair(r), *passes, seconds=1.5))
    row("`repair()`", *(duration(times[0]) for times in columns))
    for index, name in enumerate(PEERS, 1):
        row(f"{name} {version(name)}", *(f"{times[index] / times[0]:.1f}x" for times in columns))


def size():
    header("Clean, 200 messages", "`repair()`", "Peak extra memory")
    for name, request in (
        ("Small results", inputs.agent(200)),
        ("20 MB of tool output", inputs.long_output(200, 400_000)),
        ("100 kB of images", inputs.screenshots(200)),
        ("20 MB of images", inputs.screenshots(200, 400_000)),
    ):
        [seconds] = timing.best(lambda r=request: bedrock_guard.repair(r))
        tracemalloc.start()
        bedrock_guard.repair(request)
        row(name, duration(seconds), f"{tracemalloc.get_traced_memory()[1] / 1000:.1f} kB")
        tracemalloc.stop()


def elsewhere():
    header("Elsewhere", "Without", "The guard adds")
    bedrock_guard.install()
    kinds = (timing.unguarded, timing.client)
    clients = [make("s3", lambda _: (200, {}, b"")) for make in kinds]
    whole, extra = timing.added(*(lambda c=each: c.head_bucket(Bucket="b") for each in clients))
    row("An S3 call", duration(whole), f"{extra / whole:.1%}")

    delta = frames.event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "word"}})
    streamed = (200, frames.HEADERS, [delta] * 2000)
    clients = [make("bedrock-runtime", lambda _: streamed) for make in kinds]
    request = inputs.agent(1, ["mcp.search"])
    reads = [lambda c=client: list(c.converse_stream(**request)["stream"]) for client in clients]
    whole, extra = timing.added(*reads)
    row("An event of an aliased stream", duration(whole / 2000), f"{extra / whole:.1%}")

    starts = [lambda value=value: python("-c", "pass", BEDROCK_GUARD=value) for value in ("", "1")]
    whole, extra = timing.added(*starts)
    row("Interpreter start, botocore unused", duration(whole), duration(extra))


def command_line():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "history.json"
        path.write_text(json.dumps(inputs.poisoned(200_000)), encoding="utf-8")
        header(f"200,000 messages, {path.stat().st_size / 1e6:.0f} MB", "Time")
        for name, arguments in (
            ("`json.load` alone", ["-c", "import json, sys; json.load(open(sys.argv[1]))"]),
            ("`bedrock-guard check`", ["-m", "bedrock_guard", "check"]),
            ("`bedrock-guard fix`", ["-m", "bedrock_guard", "fix"]),
        ):
            seconds = min(timing.once(lambda a=arguments: python(*a, path)) for _ in range(3))
            row(name, f"{seconds:.1f} s")


def python(*arguments, **variables):
    command, environment = [sys.executable, *arguments], {**os.environ, **variables}
    child = subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False)
    assert child.returncode in (0, 1)


os.environ.update(AWS_EC2_METADATA_DISABLED="true", OTEL_SDK_DISABLED="true", DO_NOT_TRACK="1")
logging.getLogger("bedrock_guard").addHandler(logging.NullHandler())
print(f"Python {platform.python_version()}, botocore {version('botocore')}, {platform.machine()}")
for section in (clean, repaired, remembered, peers, size, elsewhere, command_line):
    if section.__name__ in sys.argv or len(sys.argv) == 1:
        section()
