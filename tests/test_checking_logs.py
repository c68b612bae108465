"""`bedrock-guard check` on many requests."""

import gzip
import json
import os
import subprocess
import sys

import pytest

from bedrock_guard._cli import files, main

from . import logs
from .cases.notation import CLAUDE, NOVA, U, req
from .support import python

TOTALS = f"""
requests    faults  rule                   model
      30        30  blank-text             {NOVA}
      30        30  unanswered-call        {CLAUDE}
240 checked, 60 with faults, 30 skipped, 30 with a missing body
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's devices and limits")


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(["check", *arguments]), *capsys.readouterr())


@pytest.mark.parametrize(
    "write", [logs.write_as_s3, logs.write_as_events, lambda *a: logs.write_as_events(*a, None)]
)
def test_a_log_names_each_faults_file_and_request_and_ends_with_totals(write, check):
    write("log", 300)
    status, out, err = check("log")
    assert status == 1 and "add the folder" in err
    assert out.startswith(
        "log:1  id-0  blank-text  messages.0.content.0  dropped a blank text block\n"
    )
    assert out.endswith(TOTALS)
    report = json.loads(check("log", "--json")[1])
    assert (report["clean"], report["skipped"], len(report["repairs"])) == (False, 30, 60)
    assert (report["repairs"][1]["request_id"], report["totals"][0]["requests"]) == ("id-1", 30)


@pytest.mark.parametrize("given", ["folder", "files", "files backwards", "both"])
def test_a_bucket_has_each_large_body_checked_once_under_its_record(given, check, tmp_path):
    logs.write_bucket(tmp_path / "logs", 20)
    found = sorted(map(str, tmp_path.rglob("*.json.gz")))
    names = {"folder": ["logs"], "files": found, "files backwards": found[::-1]}
    status, out, err = check(*names.get(given, ["logs", *found]))
    assert (status, err) == (1, "")
    assert "_9f2a.json.gz:4  id-3  blank-text" in out
    assert out.endswith(
        f"       4         4  blank-text             {NOVA}\n"
        f"       2         2  unanswered-call        {CLAUDE}\n"
        "18 checked, 6 with faults, 2 skipped\n"
        "3 rejected by Bedrock: 2 ValidationException, 1 ThrottlingException\n"
    )


def test_events_from_cloudwatch_find_their_bodies_in_a_folder(check, tmp_path):
    hour = logs.write_bucket(tmp_path, 10)
    logs.write_as_events("events", 10)
    assert "events:4  id-3  blank-text" in check("events", str(hour / "data"))[1]


def test_a_body_whose_record_has_not_arrived_is_checked_alone(check, tmp_path):
    logs.write_gzipped(tmp_path / "a_input.json.gz", req(U("", "q")))
    logs.write_gzipped(tmp_path / "b_input.json.gz", {"inputText": "to embed"})
    status, out, _ = check(".")
    assert status == 1 and "a_input.json.gz  -  blank-text" in out
    assert out.endswith("1 checked, 1 with faults, 1 skipped\n")


def test_a_damaged_body_is_named_and_the_rest_are_checked(check, tmp_path):
    body = logs.write_bucket(tmp_path, 10) / "data/id-3_input.json.gz"
    body.write_bytes(body.read_bytes()[:-20])
    status, out, err = check(".")
    assert status == 2 and "8 checked, 2 with faults, 1 skipped, 1 unreadable" in out
    assert "id-3_input.json.gz: a gzip file that is damaged" in err


@on_linux
def test_a_path_in_a_log_leads_only_to_what_was_given(check, tmp_path):
    outside = tmp_path / "a_input.json.gz"
    logs.write_gzipped(outside, req(U("", "q")))
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/a_input.json.gz").symlink_to(outside)
    (tmp_path / "logs/data").symlink_to(tmp_path)
    paths = [str(outside), f"s3://b/../{outside.name}", f"s3://b/data/{outside.name}", "\0", [1]]
    records = [{"input": {"inputBodyS3Path": path}} for path in paths]
    logs.write_gzipped(tmp_path / "logs/log.json.gz", *records)
    for name in ("logs", "logs/log.json.gz"):
        assert check(name)[1] == "0 checked, 0 with faults, 0 skipped, 5 with a missing body\n"


def test_rejected_calls_are_counted_by_their_code(check, tmp_path):
    with_body = {**next(logs.records(1)), "errorCode": "Other"}
    logs.write_gzipped(tmp_path / "log", *[logs.rejected("ValidationException")] * 9, with_body)
    report = json.loads(check("log", "--json")[1])
    assert report["rejected"] == {"ValidationException": 9, "Other": 1}
    assert (report["checked"], report["skipped"]) == (1, 0)


@pytest.mark.parametrize(
    "values", [[], [{"events": []}], [logs.rejected("ValidationException")] * 9]
)
def test_checking_nothing_is_not_success(values, check, tmp_path):
    if values:
        logs.write_gzipped(tmp_path / "log.json.gz", *values)
    (tmp_path / "amazon-bedrock-logs-permission-check.json").touch()
    status, out, err = check(".", "--json")
    assert (status, json.loads(out)["clean"]) == (2, False)
    assert err == "bedrock-guard: found no request to check\n"


def test_a_log_as_powershell_saves_it_and_one_of_several_pages(check, tmp_path):
    logs.write_as_events("log", 150)
    (tmp_path / "log").write_text((tmp_path / "log").read_text() * 2, "utf-16", newline="\r\n")
    assert check("log")[1].endswith(TOTALS)


@pytest.mark.parametrize(
    "as_text",
    [
        json.dumps,
        lambda records: "\r".join(map(json.dumps, records)),
        lambda records: json.dumps(
            {"searchedLogStreams": [], "events": [{"message": json.dumps(r)} for r in records]}
        ),
        lambda records: "\n".join(json.dumps(record, indent=2) for record in records),
        lambda records: "\n".join(
            json.dumps({"events": [{"message": json.dumps(record)}]}) for record in records
        ),
    ],
    ids=["an array", "old line ends", "events last", "indented", "a page to a line"],
)
def test_a_log_as_other_tools_rewrite_it(as_text, check, tmp_path):
    (tmp_path / "log").write_bytes(as_text(list(logs.records(300))).encode())
    assert check("log")[1].endswith(TOTALS)


def test_many_files_and_a_broken_line_among_good_ones(check, tmp_path):
    (tmp_path / "one.json").write_text(json.dumps([U("q")], indent=2))
    (tmp_path / "many.jsonl").write_text(
        f'e": 1}}\n{json.dumps([U("q")])}\n\n{json.dumps([U("", "q")])}\n'
    )
    status, out, err = check("one.json", "missing.json", "many.jsonl")
    assert status == 2
    assert out.startswith("many.jsonl:4  -  blank-text")
    assert out.endswith("3 checked, 1 with faults, 0 skipped, 2 unreadable\n")
    assert "missing.json: No such file" in err and "many.jsonl:1: not valid JSON" in err
    assert check("one.json", "./one.json") == (0, "1 checked, 0 with faults, 0 skipped\n", "")
    assert main(["fix", "many.jsonl"]) == 2


def test_an_export_that_was_cut_short_says_where(check, tmp_path):
    logs.write_as_events("log", 20)
    (tmp_path / "log").write_text((tmp_path / "log").read_text()[:-200])
    status, _, err = check("log")
    assert status == 2 and "log: not valid JSON: Unterminated string starting at line" in err


def test_the_size_limit_holds_for_an_export_but_not_for_json_lines(check, monkeypatch):
    monkeypatch.setattr(files, "MAX_MEGABYTES", 1)
    logs.write_as_events("export", 2000)
    logs.write_as_s3("lines", 2000)
    status, _, err = check("export")
    assert status == 2 and "larger than the limit" in err
    assert "1600 checked" in check("lines")[1]


@pytest.mark.parametrize("shape", [req, lambda *messages: list(messages)])
def test_an_array_of_requests(shape, check, tmp_path):
    (tmp_path / "all").write_text(json.dumps([shape(U("q")), shape(U("", "q"))], indent=2))
    status, out, _ = check("all")
    assert status == 1 and out.startswith("all:2  -  blank-text") and "2 checked" in out
    assert main(["fix", "all"]) == 2


def test_a_note_in_plain_words_among_the_events_is_skipped(check, tmp_path):
    messages = ["Permissions are correctly set for Amazon Bedrock logs.", json.dumps(req(U("q")))]
    (tmp_path / "log").write_text(json.dumps({"events": [{"message": m} for m in messages]}))
    assert check("log") == (0, "1 checked, 0 with faults, 1 skipped\n", "")


def test_a_message_with_a_request_id_is_still_a_message(check, tmp_path):
    (tmp_path / "one").write_text(json.dumps([{**U("", "q"), "requestId": "a"}]))
    assert check("one")[1].startswith("blank-text")


def test_text_from_a_log_cannot_reach_the_terminal(check, tmp_path):
    record = {**next(logs.records(1)), "requestId": "a\x1b[2J\nb", "modelId": "m\r"}
    record["errorCode"] = "\x1b[2J"
    (tmp_path / "log").write_text(json.dumps(record))
    out = check("log")[1]
    assert r"a\x1b[2J\nb" in out and not {"\x1b", "\r"} & set(out)


@on_linux
def test_progress_shows_on_a_terminal(tmp_path):
    logs.write_as_s3(tmp_path / "log", 10)
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "bedrock_guard", "check", tmp_path / "log"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal)
    assert b"\r1 checked, 1 with faults" in os.read(screen, 1000)


def check_in_little_memory(megabytes, path):
    script = (
        f"import resource, sys; resource.setrlimit(resource.RLIMIT_AS, ({megabytes} * 2**20,) * 2);"
        "from bedrock_guard._cli import main; sys.exit(main())"
    )
    return python("-c", script, "check", path)


@on_linux
@pytest.mark.parametrize("start", [b"", b"[]\n[]\n", b"[\n[\n"])
def test_a_huge_line_is_refused_in_little_more_memory_than_the_limit(start, tmp_path):
    (tmp_path / "huge").write_bytes(gzip.compress(start) + gzip.compress(b"a" * 2**20) * 600)
    assert "larger than the limit" in check_in_little_memory(400, tmp_path / "huge").stderr


@on_linux
def test_out_of_memory_or_disk_and_a_tiny_file_in_little_memory(tmp_path):
    (tmp_path / "tiny").write_text(json.dumps([U("q")]))
    (tmp_path / "large").write_text(json.dumps([U("q")] * 10**6))
    assert check_in_little_memory(200, tmp_path / "tiny").stdout == "clean\n"
    child = check_in_little_memory(200, tmp_path / "large")
    assert (child.returncode, child.stderr) == (2, "bedrock-guard: out of memory\n")
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "bedrock_guard", "fix", tmp_path / "tiny"]
        child = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert child.returncode == 2
    assert child.stderr == "bedrock-guard: cannot write the output: No space left on device\n"
