"""Same question: a 200 answers what the caller asked. Otherwise the caller gets the error."""

import base64
import itertools
import json
import re

import pytest
from botocore.exceptions import ClientError, ParamValidationError
from hypothesis import given, settings
from hypothesis import strategies as st

import bedrock_guard
from bedrock_guard.testing.claude_messages import as_converse
from bedrock_guard.testing.shapes import FROM_MODEL, Refusal

from . import anthropic_notation as anthropic
from . import files
from .cases.notation import (
    CLAUDE,
    CLAUDE_3,
    CONTINUE,
    CP,
    LLAMA,
    NOVA_MICRO,
    OPUS_4_8,
    PNG,
    SONNET_4_6,
    THINKING,
    A,
    R,
    S,
    T,
    U,
    doc,
    img,
    req,
    res,
    use,
)
from .support import blocks_in, needs_current_botocore, on_wire

pytestmark = needs_current_botocore

BROKEN = img("png", PNG[:300])
LONG_PDF = doc("long", "pdf", files.pdf(101))
SHOTS = [img("png", files.picture(seed=n)) for n in range(21)]
CITATION = {"citationsContent": {"content": [{"text": "Ten."}], "citations": [{"title": "d0"}]}}
PREFILLS = ["{", "[", "It is (", '{"name": "', "Answer: ", "<verdict>", "```json\n", "\u300c"]
PREFILLS += ['{"reason": "The', "[1, 2,", "<answer>The"]
each_wording = pytest.mark.parametrize("other_words", [False, True], ids=["known", "reworded"])


def cited(name, format="txt", data=None):
    return {"document": {**doc(name, format, data)["document"], "citations": {"enabled": True}}}


def after_a_tool(*output, then=()):
    return [U("q"), A(use("a")), U(res("a", *output), *then)]


SIX = [doc(f"d{n}") for n in range(6)]
SIX_CITED = [cited(f"d{n}") for n in range(6)]
# A model or a quirk, a request that must fail, and one that teaches a fact about the same error.
MUST_FAIL = {
    "a photo, then the question": (
        NOVA_MICRO,
        req(U(img()), U("Safe?")),
        req(*after_a_tool(img())),
    ),
    "a photo beside a result": (NOVA_MICRO, req(*after_a_tool("ok", then=[img()])), None),
    "a broken photo, long ago": (
        CLAUDE,
        req(U("q", BROKEN), A("a"), U("q"), A("a"), U("Safe?")),
        req(*after_a_tool(BROKEN)),
    ),
    "a long PDF and a scripted reply": (
        CLAUDE,
        req(U("Read:", LONG_PDF), A("Got it."), U("When?")),
        req(*after_a_tool(LONG_PDF)),
    ),
    "too many photos": (CLAUDE_3, req(U("q", *SHOTS), A("a"), U("q")), req(*after_a_tool(*SHOTS))),
    "a TIFF": (CLAUDE, req(U("q", img("tiff", files.picture("tiff")))), None),
    "an error page saved as a PDF": (CLAUDE, req(U("q", doc("d", "pdf", b"<p>404" * 20))), None),
    "six cited documents": (CLAUDE, req(U(*SIX_CITED, "q")), req(U(*SIX, "q"))),
    "six cited documents from a tool": (CLAUDE, req(*after_a_tool(*SIX_CITED)), req(U(*SIX, "q"))),
    "replayed citations": (CLAUDE, req(U(*SIX, "q"), A(CITATION), U("q")), req(U(*SIX, "q"))),
    "a cited document that is a photo": (
        CLAUDE,
        req(U(cited("a", "pdf", PNG), cited("b"), "q")),
        None,
    ),
    "a blank row": (CLAUDE, req(U(""), system=["Extract."]), None),
    "a blank row with a cache point": (CLAUDE, req(U(" ", CP), U(), system=["Extract."]), None),
    "a blank row and a reply": (CLAUDE, req(U(""), A("The total is"), system=["Extract."]), None),
    "a blank row after an example": (CLAUDE, req(U("row"), A("{}"), U(""), A("{")), None),
    "a blank row after its instruction": (CLAUDE, req(U("Label:"), U(""), A("{")), None),
    "an error page saved as slides": (CLAUDE, req(U("q", doc("d", "pptx", b"<p>404" * 20))), None),
    "a blank row to label": (CLAUDE, req(U("row"), A("yes"), U(""), maxTokens=2), None),
    **{
        f"the prefill {text!r}": (SONNET_4_6, req(U("q"), A(text)), req(U("q"), A("Done.")))
        for text in PREFILLS
    },
    "a prefill and blanks": (SONNET_4_6, req(U("q"), A("{", "", CP), A()), req(U("q"), A("Done."))),
    "one token": (LLAMA, req(U("q"), A("It is"), maxTokens=1), req(U("q"), A("Done."))),
    "a prefill after a reply": (
        "same-role-twice",
        req(U("q"), A("{}"), A("{")),
        req(U("q"), U("q")),
    ),
    "thinking with a prefill": (
        CLAUDE,
        req(U("q"), A("{"), extra=THINKING),
        req(U("q"), A("Done."), extra=THINKING),
    ),
    "a loop": (SONNET_4_6, req(U("q"), *[A("Done.")] * 3), req(U("q"), A("Done."))),
    "a loop with blanks": (
        OPUS_4_8,
        req(U("q"), A("Done."), A(""), A("")),
        req(U("q"), A("Done.")),
    ),
}


@each_wording
@pytest.mark.parametrize("name", MUST_FAIL)
def test_the_caller_gets_the_error(name, other_words, bedrock, client, reports):
    model, request, teacher = MUST_FAIL[name]
    if "." not in model:
        bedrock.define_model(model, rejects=[model])
    for _ in range(2):
        bedrock.other_words = other_words
        for _ in range(2):
            with pytest.raises(ClientError, match="ValidationException"):
                client.converse(modelId=model, **request)
        bedrock.other_words = False
        if teacher:
            client.converse(modelId=model, **teacher)


@pytest.mark.parametrize(
    "text", ["Done.", 'He said "no"', "<a>b</a>", "<br/>", "```\nx\n```", "See (1)", "It is"]
)
def test_any_other_final_reply_is_continued(text, bedrock, client, reports):
    client.converse(modelId=SONNET_4_6, messages=[U("q"), A(text)])
    assert bedrock.requests[-1].request["messages"] == [U("q"), A(text), U(CONTINUE)]


def test_a_loop_that_only_the_error_stops(bedrock, client, reports):
    history = [U("q")]
    with pytest.raises(ClientError, match="prefill"):
        for _ in range(200):
            reply = client.converse(modelId=SONNET_4_6, messages=history)
            history.append(reply["output"]["message"])
    assert len(history) == 4


def lost(*between):
    """Three replies with calls that have no results, each followed by these messages."""
    rounds = ([A(use(f"t{n}"), use(f"u{n}")), *between] for n in range(3))
    return [U("Mail it"), *itertools.chain.from_iterable(rounds)]


@each_wording
@anthropic.each_format
@pytest.mark.parametrize(
    "history",
    [
        lost(),
        lost(U()),
        lost(U(" ")),
        lost(S("Go on.")),
        lost(A("Sending."), U("")),
        lost(U(res("some other id"))),
        [U("q"), *[A(use("same"))] * 3],
        [U("q"), *[A(use("a"), use("b")), U(res("a"))] * 3],
        [U("q"), A(use("a")), U(res("a")), *lost()[1:], A("Done.")],
    ],
)
def test_lost_results_end_a_loop(history, format, other_words, bedrock, client, reports):
    bedrock.other_words = other_words
    with pytest.raises(ClientError, match="ValidationException"):
        anthropic.in_either_format(client, format, {"modelId": CLAUDE, **req(*history)})
    assert len(bedrock.requests) == 1


@anthropic.each_format
@pytest.mark.parametrize(
    "history",
    [
        lost(U("Stop.")) * 5,
        lost(T("its output, stored as text")),
        [*lost(), U("Are you there?")],
        [*lost(U("Stop."))[:-1], A(use("v"))],
        [U("q"), A(use("a"), use("b"), use("c"))],
        [U("q"), A(use("a")), A(use("b")), A(use("c")), U(res("a"), res("b"), res("c"))],
        [*lost(A(use("done")), U(res("done"))), A(use("v"))],
    ],
)
def test_interrupted_calls_are_no_loop(history, format, bedrock, client, reports):
    anthropic.in_either_format(client, format, {"modelId": CLAUDE, **req(*history)})
    assert not bedrock.requests[-1].error


@anthropic.each_format
def test_an_app_that_never_stores_its_results_soon_stops(format, bedrock, client, reports):
    history = [U("Mail the invoice")]
    with pytest.raises(ClientError, match=r"tool_?[rR]esult"):
        for number in range(50):
            anthropic.in_either_format(client, format, {"modelId": CLAUDE, **req(*history)})
            history.append(A(use(f"t{number}")))
    assert len(history) == 4


@anthropic.each_format
@pytest.mark.parametrize(
    ("history", "error", "is_earned"),
    [
        (
            [U("Go"), A("FLAGGED", use("a")), U(res("a"))],
            error,
            lambda body: {"text": "FLAGGED"} in body["messages"][1]["content"],
        )
        for error in (
            "This request has been blocked by our content filters.",
            FROM_MODEL + "The assistant's text beside its tool calls is against our policy.",
            FROM_MODEL + "messages.1: could not be processed",
        )
    ]
    + [
        (
            [U("As SQL?"), A("SELECT")],
            error,
            lambda body: body["messages"][-1]["role"] == "assistant",
        )
        for error in (FROM_MODEL + "messages.0: could not be processed", "An odd assistant turn")
    ],
)
def test_no_guess_gets_round_an_error(history, error, is_earned, format, bedrock, client, reports):
    def judge(_, body):
        return Refusal(error) if is_earned(as_converse(body) if "tools" in body else body) else None

    bedrock.judge = judge
    with pytest.raises(ClientError, match=re.escape(error)):
        anthropic.in_either_format(client, format, {"modelId": CLAUDE, **req(*history)})


@anthropic.each_format
def test_a_limit_with_no_room_for_thinking(format, bedrock, client, reports):
    bedrock.fail("The maximum tokens you requested exceeds the model limit of 1024.")
    request = {"modelId": CLAUDE, **req(U("q"), maxTokens=4000, extra=THINKING)}
    with pytest.raises(ClientError, match="limit of 1024"):
        anthropic.in_either_format(client, format, request)
    assert len(bedrock.requests) == 1


def test_a_cited_document_is_not_moved_past_another():
    request = req(U("q"), A(use("a")), U("see", cited("a"), res("a", cited("b"))))
    assert bedrock_guard.repair(request, rules={"results-first": "always"}).request is request


def test_cited_search_results_keep_their_numbers():
    one, two = (
        {
            "searchResult": {
                "source": name,
                "title": "t",
                "content": [],
                "citations": {"enabled": True},
            }
        }
        for name in "ab"
    )
    request = req(U("q"), A(use("a")), U(one, res("a", two)))
    assert bedrock_guard.repair(request, rules={"results-first": "always"}).request is request
    trimmed = req(U(res("gone", one)), A(use("a")), U(res("a", two)))
    repaired, repairs = bedrock_guard.repair(trimmed)
    assert repairs and blocks_in(repaired, "searchResult") == blocks_in(trimmed, "searchResult")


def test_a_file_that_failed_to_load_is_not_passed_over(client, reports):
    with pytest.raises(ParamValidationError):
        client.converse(modelId=CLAUDE, messages=[U({"image": None}, "Safe?")])


@pytest.mark.parametrize("key", ["citations", "context"])
def test_a_key_that_is_part_of_the_question_stays(key):
    document = {**anthropic.attached("document", "application/pdf", files.pdf()), key: {"a": 1}}
    request = {"body": anthropic.body(anthropic.user(document, "q"))}
    error = f"messages.0.content.0.document.{key}: Extra inputs are not permitted"
    assert bedrock_guard.repair(request, error=error).request is request


PIECES = {
    "text": lambda n: f"text {n}",
    "blank": lambda n: " ",
    "image": lambda n: img("png", files.picture(seed=n)),
    "broken": lambda n: img("png", files.picture(seed=n)[:300]),
    "pdf": lambda n: doc(f"d{n}", "pdf", files.pdf() + bytes(n)),
    "cited": lambda n: cited(f"d{n}", "pdf", files.pdf() + bytes(n)),
}
QUIRKS = [
    *("image", "document", "broken-image", "six-documents", "prefill", "same-role-twice"),
    *("content-beside-result", "media-in-error", "result-not-first", "reasoning-not-first"),
    *("result-image", "text-beside-call", "reasoning"),
]


def random_history(chance):
    numbers = iter(range(1000))

    def pieces():
        kinds = chance.choices(list(PIECES), [4, 2, 2, 1, 2, 1], k=chance.randint(1, 3))
        return [PIECES[kind](next(numbers)) for kind in kinds]

    def result(id):
        return res(id, *pieces(), status=chance.choice(["error", "success"]))

    rounds = [
        lambda: [U(*pieces())],
        lambda: [A(*chance.choice([["a"], [""], [R(), "a"]])), U(*pieces())],
        lambda: [A("t", use("a")), U(*chance.sample([result("a"), *pieces()], 2))],
        lambda: [A(use("a"), use("b")), U(result("b"), *pieces()), U(result(chance.choice("abc")))],
        lambda: [A("a"), U("")],
    ]
    history = [U(*pieces())]
    for make in chance.choices(rounds, k=chance.randint(0, 3)):
        history += make()
    before = chance.choice([[], [], [A("a")], [A("")], [A(use("z"))], [A("a"), A("")]])
    return history + chance.choice([[], [*before, A("{")], [*before, A(R(), "{")]])


def contents(attachments):
    return [each["source"]["bytes"] for each in attachments]


@each_wording
@pytest.mark.parametrize("format", ["converse", "anthropic"])
def test_a_200_answers_the_same_question(format, other_words, bedrock, client, reports):
    successes, bedrock.other_words = [], other_words

    @settings(max_examples=max(300, settings.default.max_examples // 10))
    @given(st.randoms(use_true_random=True))
    def check(chance):
        model = f"example.{chance.randrange(20)}"  # few, so that later calls meet facts
        bedrock.define_model(model, rejects=QUIRKS[int(model[8:]) % 7 :: 3 + int(model[8:]) % 4])
        request = req(*random_history(chance))
        try:
            if format == "converse":
                client.converse(modelId=model, **request)
                sent = bedrock.requests[-1].request
            else:
                anthropic.invoke(client, model, anthropic.from_converse(request))
                sent = as_converse(bedrock.requests[-1].request)
        except ClientError:
            return
        successes.append(request)
        given_, wire = on_wire(request), json.dumps(sent)
        for message in request["messages"]:
            for block in message["content"]:
                for upload in filter(None, map(block.get, ("image", "document"))):
                    assert base64.b64encode(upload["source"]["bytes"]).decode() in wire
        if any("citations" in each for each in blocks_in(request, "document")):
            assert contents(blocks_in(sent, "document")) == contents(blocks_in(given_, "document"))
        if request["messages"][-1]["content"][-1] == {"text": "{"}:
            assert sent["messages"][-1] in (A("{"), A(R(), "{"))

    check()
    assert len(successes) > 50
