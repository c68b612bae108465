"""A history with nothing else of its request, as `repair()` and the command line take it."""

import json

import pytest

import bedrock_guard
from bedrock_guard._cli import main

from .cases.notation import NO_RESULT, A, S, U, ban, res, use
from .support import needs_current_botocore

SOUND = [U("q"), A(use("a")), U(res("a")), A("a")]
MISPLACED = "messages.0: use the top-level 'system' parameter"
NO_PREFILL = "This model does not support assistant message prefill"
ORPHAN = '[tool output] {"toolUseId": "z", "content": ["ok"]}'
NO_SYSTEM = "This model doesn't support system messages"
# A history, its repair (None: the same), and an error to answer.
CASES = {
    "sound calls": (SOUND, None, None),
    "a blank text": ([*SOUND, U("", "q")], [*SOUND, U("q")], None),
    "a last call": ([*SOUND, U("q"), A(use("b"))], None, None),
    "one of two last calls": ([U("q"), A(use("a"), use("b")), U(res("a"))], None, None),
    "a last call and a blank": ([U("q"), A(use("a")), U("")], [U("q"), A(use("a"))], None),
    "last calls in several messages": ([U("q"), A(use("a")), A(use("b")), A("t")], None, None),
    "a last call, and a prefill error": ([U("q"), A(use("b"))], None, NO_PREFILL),
    "a call and another's result": (
        [U("q"), A(use("a")), U(res("z"))],
        [U("q"), A(use("a")), U(res("a", NO_RESULT), ORPHAN)],
        None,
    ),
    "an interrupted call": (
        [U("q"), A(use("a")), U("stop"), A(use("b"))],
        [U("q"), A(use("a")), U(res("a", NO_RESULT), "stop"), A(use("b"))],
        None,
    ),
    "a made-up name": (
        [U("q"), A(use("a", "f</arg>")), U(res("a"))],
        [U("q"), A(use("a", "f__arg_")), U(res("a"))],
        None,
    ),
    "a system message first": ([S("s"), U("q")], [U("q"), S("s")], MISPLACED),
    "a tool's removal": ([U("q"), S(ban())], None, NO_SYSTEM),
}


@needs_current_botocore
@pytest.mark.parametrize("wrap", [lambda each: each, lambda each: {"messages": each}])
@pytest.mark.parametrize("name", CASES)
def test_repair_check_and_fix_agree(name, wrap, tmp_path, capsys):
    history, expected, error = CASES[name]
    given, file = wrap(history), tmp_path / "history.json"
    repaired, repairs = bedrock_guard.repair(given, error=error)
    assert repaired == wrap(expected or history)
    assert (repaired is given) == (not repairs) == (expected is None)

    file.write_text(json.dumps(given))
    options = ["--error", error] if error else []
    assert main(["fix", str(file), *options]) == 0
    assert json.loads(capsys.readouterr().out) == repaired
    main(["check", "--json", str(file), *options])
    found = json.loads(capsys.readouterr().out)["repairs"]
    assert [each["path"] for each in found] == [repair.path for repair in repairs]


def test_a_name_that_may_be_a_declared_tools_is_reported_and_left():
    history = [U("q"), A(use("a", "github.issues/search")), U(res("a"))]
    repaired, repairs = bedrock_guard.repair(history)
    assert repaired is history and [repair.rule for repair in repairs] == ["tool-name"]


def test_a_tuple_and_an_empty_history():
    assert bedrock_guard.repair((U("", "q"),)).request == [U("q")]
    assert bedrock_guard.repair([]) == ([], ())


def test_with_a_model_it_is_a_whole_request():
    repairs = bedrock_guard.repair({"modelId": "m", "messages": SOUND}).repairs
    assert {repair.rule for repair in repairs} == {"missing-tool-config"}
