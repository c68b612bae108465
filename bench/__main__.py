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
from bedrock_guard.testing import frames
from tests import anthropic_notation as anthropic
from tests import files, logs
from tests.cases.notation import A, R, U, earlier, img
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


def share(name, *requests, rejects=(), teacher=None, operation="converse"):
    """A row: boto3's own time for what is sent, what the guard adds, and the sends it took."""
    bedrock_guard.uninstall()  # to forget
    bedrock_guard.install()
    guarded = timing.Guarded(operation, rejects)
    sends = [guarded.count_sends(request) for request in (teacher or requests[0], requests[0])]
    sent = list(map(guarded.as_sent, requests))
    guarded.stop_judging()
    plain = getattr(timing.unguarded(), operation)
    whole, hook = timing.added(
        lambda: [plain(**request) for request in sent],
        lambda: [guarded.call(**request) for request in requests],
    )
    [pure] = timing.best(lambda: [bedrock_guard.repair(request) for request in requests])
    shares = (
        "" if rejects or operation != "converse" else f"{pure / whole:.1%}",
        f"{hook / whole:.1%}",
    )
    row(name, duration(whole / len(requests)), *shares, "{}, then {}".format(*sends))
    return hook


def shares(title):
    header(title, "boto3's call", "`repair()`", "Hook", "Sends")


def clean():
    shares("Clean request")
    for size in SIZES:
        share(f"Agent, {size:,} messages", inputs.agent(size))
    share("Text only, 200 messages", inputs.chat(200))
    share("Reasoning and cache points, 200", inputs.thinking(200))
    share("A 2 kB image in each result, 200", inputs.screenshots(200))
    share("100 images of 200 kB", inputs.screenshots(400, 200_000))
    share("A tool input of 1 MB", inputs.large_input())
    share("200 tool specs, 10 messages", inputs.agent(10, [f"tool{n}" for n in range(200)]))
    if RECORDINGS.exists():
        recorded = [recording["request"] for recording in recordings("accepted")]
        share(f"{len(recorded)} recorded requests, mean", *recorded)


def repaired():
    shares("Request with faults")
    for size in SIZES:
        share(f"One in ten, mixed, {size:,} messages", inputs.poisoned(size))
    for poison in inputs.POISONS:
        share(f"One in ten, {poison}, 2,000", inputs.poisoned(2_000, [poison]))
    share("Every tool aliased, 200", inputs.agent(200, ["mcp.search", "mcp.read"]))
    share("200 aliased specs, 10", inputs.agent(10, [f"mcp.tool{n}" for n in range(200)]))
    summary = inputs.agent(200)
    del summary["toolConfig"]
    share("Summary call with no `toolConfig`, 200", summary)


def stored():
    shares("Stored history")
    for size in (10, 2_000):
        share(f"From DynamoDB, {size:,} messages", inputs.from_dynamodb(inputs.agent(size)))
    share("From DynamoDB, a tool input of 1 MB", inputs.from_dynamodb(inputs.large_input()))
    share("From JSON, 100 images of 200 kB", inputs.from_json(inputs.screenshots(400, 200_000)))


def remembered():
    shares("Remembered")
    plain, thinking = inputs.agent(200), inputs.thinking(200)
    both = {**plain, "inferenceConfig": {"temperature": 0.5, "topP": 0.9}}
    late_text = inputs.agent(4)
    late_text["messages"][2]["content"].reverse()
    late_text["messages"][3]["content"].insert(0, {"text": "Here it is."})
    stale = {**thinking, "messages": [U("q"), A(R("stale"), "a"), *thinking["messages"]]}
    model = {"modelId": inputs.MODEL}
    broken = {**model, **earlier(img("png", files.picture()[:300]))}
    large = {**model, **earlier(img("png", files.picture("png", 1300, 1300)))}
    for name, rejects, teacher, request in (
        ("`sampling`, 200 messages", "temperature-with-top-p", None, both),
        ("`unsupported-cache`, 200", "cache", None, thinking),
        (
            "Two layout rules, nothing to change, 200",
            "text-after-call result-not-first",
            late_text,
            plain,
        ),
        ("`unsupported-reasoning`, in every reply, 200", "reasoning", None, thinking),
        ("`text-beside-call`, in every call, 200", "text-beside-call", None, plain),
        ("A stale signature, 200", "stale-signature", None, stale),
        ("Another conversation's stale signature, 200", "stale-signature", stale, thinking),
        ("Another conversation's corrupt image, 200", "broken-image", broken, plain),
        ("A scaled image of 5 MB", "large-image", None, large),
        (
            "100 images under a limit of 20",
            "twenty-one-attachments",
            None,
            inputs.screenshots(400, 200_000),
        ),
    ):
        share(name, request, rejects=rejects.split(), teacher=teacher)
    os.environ["BEDROCK_GUARD_RULES"] = "context-overflow=on-rejection"
    share("Five times the window, 200", inputs.long_output(200, 80_000), rejects=["long-prompt"])
    del os.environ["BEDROCK_GUARD_RULES"]


def invoke():
    def call(body):
        return {"modelId": inputs.MODEL, "body": json.dumps(body)}

    bodies = {size: call(anthropic.from_converse(inputs.agent(size))) for size in SIZES}
    shares("InvokeModel, nothing remembered")
    for size, request in bodies.items():
        share(f"Clean, {size:,} messages", request, operation="invoke_model")
    both = call(anthropic.body(anthropic.user("q"), temperature=0, top_p=1))
    header("InvokeModel, a fact remembered", "`json.loads`", "The hook, as a multiple of that")
    for size, request in bodies.items():
        bedrock_guard.uninstall()
        bedrock_guard.install()
        guarded, plain = (
            timing.Guarded("invoke_model", ["temperature-with-top-p"]),
            timing.unguarded(),
        )
        guarded.count_sends(both)
        guarded.stop_judging()
        calls = (plain.invoke_model, guarded.call)
        _, hook = timing.added(*(lambda c=each, r=request: c(**r) for each in calls))
        _, loads = timing.added(
            lambda p=plain, r=request: p.invoke_model(**r),
            lambda p=plain, r=request: (json.loads(r["body"]), p.invoke_model(**r)),
        )
        row(f"Clean, {size:,} messages", duration(loads), f"{hook / loads:.1f}x")


def healing():
    header("Answering one rejection, with `repair()`", "Time")
    prefill, request = "This model does not support assistant message prefill.", inputs.agent(200)
    pictures = earlier(*(img("png", files.picture("png", 256, 256, n)) for n in range(100)))
    large = earlier(img("png", files.picture("png", 1300, 1300)))
    for name, given, error in (
        (
            "A prefill, 200 messages",
            {**request, "messages": [*request["messages"], A("so")]},
            prefill,
        ),
        ("An error text of 1 MB that no rule answers", request, "Value 'x' is invalid. " * 50_000),
        ("Testing 100 images of 200 kB", pictures, "Could not process image"),
        ("Scaling an image of 5 MB", large, "image exceeds 5 MB maximum: 1 bytes > 5242880 bytes"),
    ):
        times = []
        for _ in range(3):
            bedrock_guard.uninstall()  # to forget the scaled image
            times.append(timing.once(lambda g=given, e=error: bedrock_guard.repair(g, error=e)))
        row(name, duration(min(times)))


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
    header("Command line", "Time", "Peak memory")
    with tempfile.TemporaryDirectory() as folder:
        history, s3, events = (Path(folder) / name for name in ("history", "s3", "events"))
        history.write_text(json.dumps(inputs.poisoned(200_000)), encoding="utf-8")
        logs.write_as_s3(s3, 100_000)
        logs.write_as_events(events, 100_000)
        ours = "from bedrock_guard._cli import main; main()"
        for name, script, arguments in (
            (
                "`json.load` of 200,000 messages",
                "import json; json.load(open(sys.argv[1]))",
                [history],
            ),
            ("`check` of the same", ours, ["check", history]),
            ("`fix` of the same", ours, ["fix", history]),
            ("`check` of 100,000 log records from S3", ours, ["check", s3]),
            ("`check` of 100,000 log events", ours, ["check", events]),
        ):
            peak = Path(folder) / "peak"
            note_peak = f"open({str(peak)!r}, 'w').write(open('/proc/self/status').read())"
            command = ["-c", f"import sys; {script}; {note_peak}", *arguments]
            seconds = timing.once(lambda c=command: python(*c))
            kilobytes = int(peak.read_text().partition("VmHWM:")[2].split()[0])
            row(name, f"{seconds:.1f} s", f"{kilobytes // 1000} MB")


def python(*arguments, **variables):
    command, environment = [sys.executable, *arguments], {**os.environ, **variables}
    child = subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False)
    assert child.returncode in (0, 1)


os.environ.update(AWS_EC2_METADATA_DISABLED="true", OTEL_SDK_DISABLED="true", DO_NOT_TRACK="1")
logging.getLogger("bedrock_guard").addHandler(logging.NullHandler())
print(f"Python {platform.python_version()}, botocore {version('botocore')}, {platform.machine()}")
SECTIONS = (
    clean,
    repaired,
    stored,
    remembered,
    invoke,
    healing,
    peers,
    size,
    elsewhere,
    command_line,
)
for section in SECTIONS:
    if section.__name__ in sys.argv or len(sys.argv) == 1:
        section()
