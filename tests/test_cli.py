"""The bedrock-guard command."""

import gzip
import json

import pytest

import bedrock_guard
from bedrock_guard._cli import files, main
from bedrock_guard._rules.order import RULES

from .cases import CASES
from .cases.notation import CONTINUE, PLAIN, A, U, req, res, spec, use
from .support import on_wire, python

STUCK = [U("héllo"), A("", use("a", "brain</arg_value>")), U(res("a"))]
REPAIRED = [U("héllo"), A(use("a", "brain__arg_value_")), U(res("a"))]


@pytest.fixture
def run(tmp_path, capsys):
    def run(command, content, *options):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        path = tmp_path / "history.json"
        path.write_bytes(data)
        status = main([command, str(path), *options])
        assert path.read_bytes() == data
        return status, *capsys.readouterr()

    return run


def test_check(run):
    assert run("check", REPAIRED) == (0, "clean\n", "")
    status, out, _ = run("check", STUCK)
    assert status == 1
    assert out.splitlines() == [
        "blank-text  messages.1.content.0  dropped a blank text block",
        "tool-name  messages.1.content.1  made the name of a past tool call valid",
    ]
    report = json.loads(run("check", STUCK, "--json")[1])
    assert report["clean"] is False
    assert [repair["rule"] for repair in report["repairs"]] == ["blank-text", "tool-name"]


def test_fix_keeps_the_shape_and_a_bare_list_keeps_its_tool_blocks(run):
    assert json.loads(run("fix", STUCK)[1]) == REPAIRED
    assert json.loads(run("fix", {"modelId": PLAIN, **req(*STUCK)})[1]) == {
        "modelId": PLAIN,
        **req(*REPAIRED),
    }
    assert json.loads(run("fix", {"messages": STUCK})[1]) == {"messages": REPAIRED}


@pytest.mark.parametrize(
    "case",
    [
        case
        for case in CASES
        if case.fits_a_file and not case.resends and "tool-spec-name" not in case.rules
    ],
    ids=lambda case: case.name,
)
def test_fix_gives_each_cases_wire_body(case, run):
    status, out, _ = run("fix", {"modelId": case.model, **on_wire(case.request)})
    assert (status, json.loads(out)) == (
        0,
        {"modelId": case.model, **on_wire(case.wire or case.request)},
    )


def test_fix_keeps_odd_text_and_a_tool_input_named_bytes(run):
    history = [U("\ud83d \x1b[31m"), A(use("a", input={"bytes": "not base64!"})), U(res("a"))]
    assert json.loads(run("fix", history)[1]) == history


def test_no_number_changes_its_value(run):
    numbers = "[1e400, 0.12345678901234567890123, 12345678901234567890123, 1.5]"
    text = json.dumps([U("", "q"), A(use("a", input={"k": "N"})), U(res("a"))])
    status, out, err = run("fix", text.replace('"N"', numbers).encode())
    assert numbers.replace(" ", "") in "".join(out.split()) and (status, err) == (0, "")


def test_clean_means_that_botocore_accepts_it(run):
    misspelt = [U("SECRET"), A({"txt": "SECRET"})]
    assert run("check", misspelt)[:2] == (
        1,
        "botocore  messages.1.content.0  not repaired: unknown field 'txt'\n",
    )
    assert "unknown field 'txt'" in run("fix", misspelt)[2]


def test_error(run, monkeypatch):
    prefill = "This model does not support assistant message prefill."
    assert json.loads(run("fix", [U("q"), A("a")], "--error", prefill)[1])[-1] == U(CONTINUE)
    assert "no rule" in run("check", [U("q")], "--error", "Unknown words")[2]
    stopping = (
        req(U("q"), stopSequences=["x"]),
        "--error",
        "This model doesn't support the stopSequences field.",
    )
    assert "stop-sequences=on-rejection" in run("check", *stopping)[2]
    monkeypatch.setenv("BEDROCK_GUARD_RULES", "stop-sequences=on-rejection")
    assert run("check", *stopping)[0] == 1


@pytest.mark.parametrize("source", [None, {"bytes": None}, {"s3Location": None}])
@pytest.mark.parametrize(
    "error", ["This model doesn't support documents.", "The PDF specified was not valid."]
)
def test_an_error_about_a_document_with_a_null_source(source, error, run):
    document = {"document": {"name": "notes", "format": "PDF", "source": source}}
    assert run("check", [U("look", document), A("noted"), U("go on")], "--error", error)[0] == 1


@pytest.mark.parametrize("block", [res("a"), {"text": "ok"}])
def test_a_tool_message_with_converse_blocks_reaches_the_rules(block, run):
    status, out, _ = run("check", [U("", "q"), A(use("a")), {"role": "tool", "content": [block]}])
    assert status == 1 and "blank-text" in out


def test_faults_that_stay_are_never_called_clean(run):
    for stays, rule in (
        ([U(" ")], "empty-message"),
        ([], "empty-message"),
        (req(U("q"), tools=[spec(), spec(description="another")]), "tool-spec"),
        (req(U("q"), tools=[], choice={"any": {}}), "tool-spec"),
        (req(U("q"), tools=[spec("a.b")]), "tool-spec-name"),
    ):
        status, out, _ = run("check", stays)
        assert (status, out.split()[0]) == (1, rule)
        _, out, err = run("fix", stays)
        assert json.loads(out) == stays and rule in err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_files_as_windows_saves_them(encoding, run):
    text = json.dumps(STUCK, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert run("fix", text.encode(encoding)) == run("fix", STUCK)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'[\n  {"role": }]', "line 2, column 12"),
        (b"", "not valid JSON: the file is empty"),
        (repr(STUCK).encode(), "Python repr"),
        (b'[{"role": "user", "content": None}]', "Python repr"),
        (b"```json\n[]\n```\n", "fenced block"),
        (b"Here it is:\n\n```json\n[]\n```\n", "fenced block"),
        (gzip.compress(b"[]" * 99, mtime=0)[:-9], "cut short"),
        (b'["caf\xe9"]', "not UTF-8"),
        (b'{"messages": [], "messages": []}', "twice"),
        (b"[" * 101 + b"]" * 101, "nested deeper"),
        (b"[" * 10**6, "nested deeper"),
        (b"12", "not in Converse format"),
        ({"history": []}, "not in Converse format"),
        ([{"role": "user", "content": "hi"}], "not in Converse format: messages.0.content"),
        ([{"role": "user", "content": [{"type": "text", "text": "hi"}]}], "not in Converse format"),
        ([{"role": "User", "content": [{"text": "hi"}]}], "must be user or assistant"),
        ([{"role": "tool", "tool_call_id": "a", "content": "ok"}], "OpenAI's format is not read"),
        ([{"role": "tool", "tool_call_id": "a", "content": None}], "OpenAI message"),
        ([{"role": "tool", "content": [{"type": "text", "text": "ok"}]}], "OpenAI message"),
        ([{"role": "assistant", "content": [], "tool_calls": []}], "OpenAI message"),
        ({"messages": [U("q")], "max_tokens": 5}, "not in Converse format"),
        ({"messages": [U("q")], "system": 1}, "not in Converse format: system"),
        ([U({"image": {"format": "png", "source": {"bytes": "b'x'"}}})], "not valid base64"),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.parametrize("command", ["check", "fix"])
def test_unusable_input(command, content, message, run):
    status, out, err = run(command, content)
    assert (status, out) == (2, "")
    assert message in err


def test_missing_and_oversized_files(tmp_path, capsys):
    with open(tmp_path / "huge.json", "wb") as sparse:
        sparse.write(b"[   ")
        sparse.truncate(files.MAX_MEGABYTES * 2**20 + 1)
    assert main(["check", str(tmp_path / "huge.json")]) == main(["fix", str(tmp_path / "no")]) == 2
    err = capsys.readouterr().err
    assert "limit of 256 MB" in err and "No such file" in err


def test_as_a_module_on_standard_input():
    child = python(
        "-m", "bedrock_guard", "fix", "-", input=json.dumps(STUCK), PYTHONIOENCODING="ascii"
    )
    assert json.loads(child.stdout) == REPAIRED
    assert python("-m", "bedrock_guard", "--version").stdout.split() == [
        "bedrock-guard",
        bedrock_guard.__version__,
    ]
    assert "doctor" in python("-m", "bedrock_guard", "--help").stdout


def test_rules(capsys):
    assert main(["rules"]) == 0
    listed = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert listed == [[rule.name, rule.timing] for rule in RULES.values()]


@pytest.mark.parametrize(
    ("flags", "value", "status", "message"),
    [
        ([], "", 0, "would take effect"),
        ([], "report", 0, "on, in report mode"),
        ([], "0", 1, "kill switch"),
        ([], "maybe", 1, "not recognised"),
        (["-S"], "1", 1, "Drop -S"),
    ],
)
def test_doctor(flags, value, status, message):
    child = python(*flags, "-m", "bedrock_guard", "doctor", BEDROCK_GUARD=value)
    assert (child.returncode, message in child.stdout) == (status, True)


def test_doctor_on_rules_and_images():
    child = python("-m", "bedrock_guard", "doctor", BEDROCK_GUARD_RULES="blank=off")
    assert child.returncode == 1
    assert "unknown rule 'blank'" in child.stdout and "Images: can be scaled" in child.stdout
    without = "import sys; sys.modules['PIL'] = None; from bedrock_guard._cli import main; main()"
    assert "Images: cannot be scaled" in python("-c", without, "doctor").stdout


def test_doctor_says_what_it_has_checked():
    said = python("-m", "bedrock_guard", "doctor", BEDROCK_GUARD="1").stdout
    for line in ("Python starts: repaired", "is imported: repaired", "Not checked: .env files"):
        assert line in said
