"""`make bench`: docs/performance.md quotes these figures. Arguments choose sections."""

import gc
import json
import logging
import os
import platform
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import tracemalloc
from functools import partial
from importlib.metadata import version
from pathlib import Path

import bedrock_guard
from bedrock_guard._healing import memory
from bedrock_guard.testing import frames, mock_bedrock
from tests import anthropic_notation as anthropic
from tests import files, logs
from tests import fleet as fleets
from tests.cases.notation import A, R, U, earlier, img, req, res, use
from tests.support import RECORDINGS, recordings
from tests.test_growth import long_cases

from . import inputs, timing
from .peers import ANTHROPIC_PEERS, PEERS

SIZES = (10, 200, 2_000, 20_000)
USUAL_SIZES = (200, 2_000)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def duration(seconds):
    return f"{seconds * 1e6:.3g} µs" if abs(seconds) < 9.99e-4 else f"{seconds * 1e3:,.1f} ms"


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
        share(f"One fault, {size:,} messages", inputs.one_fault(size))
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
    for size in USUAL_SIZES:
        remembered_at(size)
    large = {"modelId": inputs.MODEL, **earlier(img("png", files.picture("png", 1300, 1300)))}
    share("A shrunk image of 5 MB", large, rejects=["large-image"])
    many = inputs.screenshots(400, 200_000)
    share("100 images under a limit of 20", many, rejects=["twenty-one-attachments"])


def remembered_at(size):
    plain, thinking = inputs.agent(size), inputs.thinking(size)
    both = {**plain, "inferenceConfig": {"temperature": 0.5, "topP": 0.9}}
    late_text = inputs.agent(4)
    late_text["messages"][2]["content"].reverse()
    late_text["messages"][3]["content"].insert(0, {"text": "Here it is."})
    stale = {**thinking, "messages": [U("q"), A(R("stale"), "a"), *thinking["messages"]]}
    cut_off = img("png", files.picture()[:300])
    broken = {"modelId": inputs.MODEL, **req(U("q"), A(use("a")), U(res("a", cut_off)))}
    for name, rejects, teacher, request in (
        ("`sampling`", "temperature-with-top-p", None, both),
        ("`unsupported-cache`", "cache", None, thinking),
        (
            "Two layout rules, nothing to change",
            "text-after-call result-not-first",
            late_text,
            plain,
        ),
        ("`unsupported-reasoning`, in every reply", "reasoning", None, thinking),
        ("`text-beside-call`, in every call", "text-beside-call", None, plain),
        ("A stale signature", "stale-signature", None, stale),
        ("Another conversation's stale signature", "stale-signature", stale, thinking),
        ("Another conversation's corrupt image", "broken-image", broken, plain),
    ):
        share(f"{name}, {size:,}", request, rejects=rejects.split(), teacher=teacher)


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


def fleet():
    header("Twenty turns", "Workers", "Sends", "Cache breaks", "Thoughts kept")
    for name, play in (
        ("After an edit of a history with five thoughts", fleets.after_an_edit),
        ("After one passing error, with five thoughts", fleets.after_a_passing_error),
        ("Switched on under `drop_block`, with five thoughts", fleets.switched_on_under_drop_block),
        ("A client for each call, and no caching", fleets.a_client_for_each_call),
    ):
        for workers in (1, 4):
            with mock_bedrock() as bedrock:
                sends, cache_breaks, thoughts = play(bedrock, workers)
            row(name, workers, sum(sends), cache_breaks, thoughts)


def look_alikes():
    def conversation(number, signature):
        request = inputs.agent(200)
        request["messages"][1] = U(f"Question {number}")
        request["messages"][-1:] += [A(R(signature), "a"), U("q")]
        return request

    header("Clean, 200 messages", "boto3's call", "Hook")
    bedrock_guard.uninstall()
    bedrock_guard.install()
    guarded, plain = timing.Guarded("converse", ["stale-signature"]), timing.unguarded()
    for number in range(256):
        guarded.count_sends(conversation(number, "stale"))
    guarded.stop_judging()
    request = conversation(256, "signed")
    whole, hook = timing.added(lambda: plain.converse(**request), lambda: guarded.call(**request))
    row(
        "After 256 remembered conversations that look alike", duration(whole), f"{hook / whole:.1%}"
    )


def peers():
    for title, make in (("Clean", inputs.agent), ("One fault", inputs.interrupted)):
        for table, convert in ((PEERS, dict), (ANTHROPIC_PEERS, anthropic.from_converse)):
            header(title, *(f"{size:,} messages" for size in SIZES[:3]))
            columns = []
            for size in SIZES[:3]:
                request = convert(make(size))
                passes = [peer(request) for peer in table.values()]
                columns.append(timing.best(partial(bedrock_guard.repair, request), *passes))
            row("`repair()`", *(duration(times[0]) for times in columns))
            for index, name in enumerate(table, 1):
                ratios = (f"{times[index] / times[0]:.1f}x" for times in columns)
                row(f"{name} {version(name)}", *ratios)


def growth():
    """Each rule, on its test case repeated to about 2,000 and 20,000 messages."""
    header("Rule", "2,000 messages", "Ten times as many")
    gc.disable()  # a full collection's time depends on all else that the process holds
    for name, repair in long_cases(2_000).items():
        times = [
            min(timing.once(each) for _ in range(3)) for each in (repair, long_cases(20_000)[name])
        ]
        row(name, duration(times[0]), f"{times[1] / times[0]:.1f}x")
        gc.collect()
    gc.enable()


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


def cold_start():
    header("Fresh process, CPU time", "Not installed", "`BEDROCK_GUARD=1` adds", "Unset, it adds")
    call = f"import boto3; boto3.client('bedrock-runtime').{{}}(**{inputs.agent(10)!r})"
    clean_call, clean_stream = (
        call.replace("{}", each, 1) for each in ("converse", "converse_stream")
    )
    with mock_bedrock(server=True):
        for name, program in (
            ("A program that never imports botocore", "pass"),
            ("Making an S3 client", "import boto3; boto3.client('s3')"),
            ("A first clean call", clean_call),
            ("A first clean stream", clean_stream),
            ("A first call with a fault", clean_call.replace("'user'", "'assistant'", 1)),
        ):
            runs = [[cpu_time(program, value) for value in (None, "1", "")] for _ in range(40)]
            whole = statistics.median(run[0] for run in runs)
            extras = (statistics.median(run[n] - run[0] for run in runs) for n in (1, 2))
            row(
                name, duration(whole), *(f"{duration(each)}, {each / whole:.1%}" for each in extras)
            )


def cpu_time(program, switch):
    """With -S, so that the start-up file's line runs only if there is a value for the switch."""
    start_up = (Path(sysconfig.get_path("purelib")) / "bedrock_guard.pth").read_text()
    lines = [f"import site, sys, time; sys.path[:] = {sys.path}", start_up * (switch is not None)]
    script = "\n".join([*lines, program, "print(time.process_time())"])
    environment = {**os.environ, "BEDROCK_GUARD": switch or ""}
    options = {"env": environment, "capture_output": True, "check": True}
    return float(subprocess.run([sys.executable, "-S", "-c", script], **options).stdout)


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
memory.clock = lambda: 0.0  # or a fact would expire while it is being timed
logging.getLogger("bedrock_guard").addHandler(logging.NullHandler())
print(f"Python {platform.python_version()}, botocore {version('botocore')}, {platform.machine()}")
SECTIONS = (
    clean,
    repaired,
    stored,
    remembered,
    invoke,
    healing,
    fleet,
    look_alikes,
    peers,
    size,
    growth,
    elsewhere,
    cold_start,
    command_line,
)
for section in SECTIONS:
    if section.__name__ in sys.argv or len(sys.argv) == 1:
        section()
