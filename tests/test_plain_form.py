"""Errors in words that no rule knows."""

import contextlib
import copy

import pytest
from botocore.exceptions import ClientError
from hypothesis import given, settings

import bedrock_guard
from bedrock_guard.testing.shapes import Refusal

from . import anthropic_notation as anthropic
from . import test_invoke
from .cases import CASES
from .cases.notation import (
    CLAUDE,
    CP,
    LLAMA,
    PLAIN,
    THINKING,
    A,
    R,
    U,
    doc,
    img,
    req,
    res,
    spec,
    use,
)
from .histories import requests
from .support import blocks_in, errors_of, needs_current_botocore, on_wire, rules_in
from .test_promises import markers

pytestmark = needs_current_botocore

SETTINGS = {
    *("sampling", "max-tokens", "stop-sequences", "thinking-type", "thinking-missing"),
    *("forced-tool-choice", "strict-tools", "schema-root-union", "unknown-setting"),
}
# The plain form changes no attachment's content, and no block of a kind that it does not know.
CONTENT = {
    *("document-format", "refused-attachment", "unsupported-media", "attachment-count"),
    "tool-reference",
}
BESIDE = req(U("q", CP), A(R(), use("a")), U(res("a"), "and?"))


@pytest.fixture(autouse=True)
def reworded(bedrock):
    bedrock.other_words = True


def check_a_reworded_fault(rules, call, next_turn, bedrock):
    """A fault in the history is cured. One in a setting reaches the caller."""
    try:
        call()
    except ClientError as error:
        first = bedrock.requests[0].error
        assert error.response["Error"]["Message"] == first or "thinking-missing" in rules
        assert rules & (SETTINGS | CONTENT), "add this rule to plain_form.py, or to a set above"
    else:
        assert not rules & SETTINGS
        assert len(errors_of(bedrock)) <= 4
        next_turn()
        assert errors_of(bedrock) == [False]


@pytest.mark.parametrize("case", [c for c in CASES if c.resends], ids=lambda case: case.name)
def test_each_case_in_converse(case, bedrock, client, reports):
    if case.rejects:
        bedrock.define_model(case.model, rejects=case.rejects)
    request = {"modelId": case.model, **copy.deepcopy(case.request)}
    later = {**request, "messages": [*request["messages"], A("reply"), U("more")]}
    calls = (lambda each=each: client.converse(**each) for each in (request, later))
    check_a_reworded_fault(set(case.rules.split()), *calls, bedrock)


@pytest.mark.parametrize("case", test_invoke.CASES, ids=lambda case: case[0])
def test_each_case_in_an_anthropic_body(case, bedrock, client, reports):
    rules, body, _, model = (*case, CLAUDE)[:4]
    if "." not in model:
        bedrock.define_model(model, rejects=[model])
    more = [anthropic.assistant("reply"), anthropic.user("more")]
    later = {**body, "messages": [*body["messages"], *more]}
    calls = (lambda each=each: anthropic.invoke(client, model, each) for each in (body, later))
    check_a_reworded_fault(set(rules.split()), *calls, bedrock)


def test_the_second_step_waits_for_the_first_to_fail(bedrock, client, reports, caplog):
    bedrock.define_model(PLAIN, rejects=["content-beside-result"])
    client.converse(modelId=PLAIN, **BESIDE)
    assert errors_of(bedrock) == [True, False]
    assert blocks_in(bedrock.last, "cachePoint") and blocks_in(bedrock.last, "reasoningContent")
    assert "plain-form" in rules_in(reports)
    assert caplog.text.count("Please report the error's text") == 1

    client.converse(modelId=PLAIN, **req(U("another"), A(use("a")), U(res("a"))))
    assert blocks_in(bedrock.requests[-1].request, "toolUse")[0]["toolUseId"] == "a"


def test_it_comes_after_the_callers_own_request_and_its_errors_select_no_rules(
    bedrock, client, reports
):
    for error in ("First", "Second", *["`temperature` is deprecated for this model"] * 2):
        bedrock.fail(error)
    request = {**BESIDE, "messages": [A("hello"), *BESIDE["messages"]]}
    with pytest.raises(ClientError, match="First"):
        client.converse(modelId=PLAIN, **request, inferenceConfig={"temperature": 0})
    _, own, first_step, second_step = (received.request for received in bedrock.requests)
    assert own["messages"] == on_wire(request)["messages"]
    assert (len(blocks_in(first_step, "cachePoint")), blocks_in(second_step, "cachePoint")) == (
        1,
        [],
    )
    assert rules_in(reports) == {"leading-assistant"}


@pytest.mark.parametrize(
    "error",
    [
        "Input is too long for requested model.",
        "prompt is too long",
        "This model's maximum context length is 8192 tokens.",
        "Too many input tokens.",
        "This model doesn't support the image content block",
    ],
)
def test_an_error_for_a_rule_that_is_off_reaches_the_caller_at_once(
    error, bedrock, client, reports
):
    bedrock.fail(error)
    with pytest.raises(ClientError, match=error):
        client.converse(modelId=PLAIN, **req(U("q", img()), *BESIDE["messages"][1:]))
    assert errors_of(bedrock) == [True]


@pytest.mark.parametrize("off", ["plain-form", "content-beside-result"])
def test_a_rule_that_is_off_is_no_part_of_it(off, client):
    bedrock_guard.install(rules={off: "off"})
    with pytest.raises(ClientError):
        client.converse(modelId=LLAMA, **req(U("q"), A(use("a")), U(res("a"), "and?")))


def test_it_touches_no_setting_schema_or_attachment():
    cut = {"document": {**doc()["document"], "source": {"text": "\ud83d"}}}
    schema = {"type": "object", "oneOf": [{}], "title": "\ud83d"}
    request = req(U("\ud83d", cut), tools=[spec(schema=schema)], extra=THINKING, temperature=0.5)
    repaired, _ = bedrock_guard.repair(request, error="Unknown words")
    assert repaired == {**request, "messages": [U("\ufffd", cut)]}


@given(requests())
def test_the_first_step_loses_nothing_and_is_settled(request):
    general = bedrock_guard.repair(request).request
    plain, _ = bedrock_guard.repair(request, error="Unknown words")
    assert markers(plain) == markers(request)
    for kind in ("reasoningContent", "image", "document", "guardContent"):
        assert len(blocks_in(plain, kind)) == len(blocks_in(general, kind))
    assert bedrock_guard.repair(plain, error="Unknown words").request is plain


@pytest.mark.parametrize("version", [3, 13])
def test_mistrals_own_validators_take_every_healed_history(version, bedrock, client, reports):
    """Mistral's validator, and not Bedrock: nobody here wrote its rules or its words."""
    mistral = pytest.importorskip("tests.mistral")
    bedrock.judge = lambda _, body: (text := mistral.objection(body, version)) and Refusal(text)
    needed_it = []

    @settings(max_examples=max(250, settings.default.max_examples))
    @given(requests())
    def check(request):
        bedrock.requests.clear()
        is_a_loop = [message["role"] for message in request["messages"][-3:]] == ["assistant"] * 3
        with contextlib.suppress(*[ClientError] * is_a_loop):
            client.converse(modelId=PLAIN, **request)
        needed_it.append(len(bedrock.requests) > 1)

    check()
    assert sum(needed_it) > 50


def test_reasoning_that_is_signed_after_the_second_step_is_kept(bedrock, client, reports):
    history = [U("q"), A(R(None), "x"), U("y")]
    client.converse(modelId=CLAUDE, **req(*history, tools=[spec()], extra=THINKING))
    client.converse(modelId=CLAUDE, **req(*history, A(R(), use("a")), U(res("a")), extra=THINKING))
    assert errors_of(bedrock) == [True, False, False]
    assert blocks_in(bedrock.last, "reasoningContent") == [R()["reasoningContent"]]


def test_a_row_that_only_starts_like_another_is_no_part_of_its_conversation(
    bedrock, client, reports
):
    bedrock.fail("Something odd happened")
    client.converse(modelId=CLAUDE, messages=[U("rubric", CP)])
    client.converse(modelId=CLAUDE, messages=[U("rubric", CP, "row")])
    assert bedrock.requests[-1].request == req(U("rubric", CP, "row"))
