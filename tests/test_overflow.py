"""context-overflow, which is off by default."""

import pytest
from botocore.exceptions import ClientError

import bedrock_guard
from bedrock_guard.testing import attachments

from .cases.notation import CLAUDE, PNG, A, U, img, req, res, use
from .support import blocks_in, errors_of

WINDOW = 20_000
ON = {"context-overflow": "on-rejection"}


@pytest.fixture(autouse=True)
def small_window(monkeypatch):
    monkeypatch.setattr(attachments, "CONTEXT_WINDOW", WINDOW)


def rounds(count, output, answer="done"):
    for n in range(count):
        yield from (U(f"question {n}"), A(use(f"t{n}")), U(res(f"t{n}", *output)), A(answer))


HISTORIES = {  # each about five times the window
    "large results": [*rounds(20, ["word " * 4000]), U("last")],
    "JSON results": [*rounds(20, [{"json": {"k": "word " * 4000}}]), U("last")],
    "small results": [*rounds(700, ["word " * 100]), U("last")],
    "long answers": [*rounds(100, ["ok"], "word " * 800), U("last")],
    "images": [*rounds(66, [img()]), U("last")],
    "one huge log": [*rounds(1, ["word " * 80_000]), U("last")],
    "a huge newest result": list(rounds(1, ["word " * 80_000]))[:3],
    "one long task": [
        U("question 0"),
        *(m for m in rounds(700, ["word " * 100]) if "tool" in str(m)),
    ],
}


@pytest.mark.parametrize("name", HISTORIES)
@pytest.mark.parametrize("quirk", ["long-prompt", "long-input"])
def test_five_times_the_window(name, quirk, bedrock, client):
    bedrock.define_model(CLAUDE, rejects=[quirk])  # and tool pairs, as every model checks those
    bedrock_guard.install(rules=ON)
    history = HISTORIES[name]
    client.converse(modelId=CLAUDE, **req(*history, system=["rules"]))
    assert len(errors_of(bedrock)) <= (2 if quirk == "long-prompt" else 6)
    sent = bedrock.last
    assert attachments.tokens(sent) >= WINDOW / 2
    assert sent["system"] == [{"text": "rules"}]
    assert sent["messages"][0]["content"][0] == {"text": "question 0"}
    assert "newest" in name or sent["messages"][-1] == history[-1]
    assert any("the conversation is too long]" in text for text in blocks_in(sent, "text"))

    client.converse(modelId=CLAUDE, **req(*history, A("reply"), U("more"), system=["rules"]))
    assert errors_of(bedrock) == [False]
    assert bedrock.last["messages"] == [*sent["messages"], A("reply"), U("more")]
    client.converse(modelId=CLAUDE, **req(*history[:1], system=["rules"]))
    assert bedrock.requests[-1].request == req(*history[:1], system=["rules"])


def test_a_conversation_that_overflows_again_and_again(bedrock, client):
    bedrock_guard.install(rules=ON)
    history = []
    for message in rounds(60, ["word " * 2000], "word " * 200):
        history.append(message)
        if message["role"] == "user":
            client.converse(modelId=CLAUDE, **req(*history))
            assert bedrock.requests[-1].request["messages"][-1] == message
    assert sum(errors_of(bedrock)) < 40


def test_by_default_the_error_is_the_callers_and_the_log_says_how_to_change_that(
    client, reports, caplog
):
    with pytest.raises(ClientError, match="prompt is too long"):
        client.converse(modelId=CLAUDE, **req(*HISTORIES["one huge log"]))
    assert "BEDROCK_GUARD_RULES=context-overflow=on-rejection" in caplog.text


@pytest.mark.parametrize(
    ("error", "highest"),
    [
        ("input length and `max_tokens` exceed context limit: 188000 + 32000 > 200000", 12_000),
        (
            "This model's maximum context length is 40000 tokens. However, you requested 32000 "
            "output tokens and your prompt contains at least 8001 input tokens",
            40_000 - 15_000,
        ),
        ("This model's maximum context length is 40000 tokens.", 40_000 - 15_000),
    ],
)
def test_where_the_input_alone_fits_only_max_tokens_is_lowered(error, highest):
    request = req(*rounds(3, ["word " * 4000]), U("last"), maxTokens=32_000)
    repaired, _ = bedrock_guard.repair(request, rules=ON, error=error)
    assert repaired["messages"] is request["messages"]
    assert highest / 2 < repaired["inferenceConfig"]["maxTokens"] <= highest


def test_a_body_of_too_many_bytes_loses_attachments_and_no_text():
    request = req(*rounds(10, ["word " * 4000, img("png", PNG + bytes(3_000_000))]), U("last"))
    repaired, _ = bedrock_guard.repair(
        request, rules=ON, error="Input is too long for requested model."
    )
    assert 4 <= len(blocks_in(repaired, "image")) <= 7
    assert blocks_in(repaired, "text").count("word " * 4000) == 10


def test_the_task_stays_when_a_greeting_comes_before_it():
    request = req(
        A("Hello"), U("task"), A("x" * 9000), U("q"), A("x" * 9000), U("q"), A("a"), U("z")
    )
    repaired, _ = bedrock_guard.repair(
        request, rules=ON, error="prompt is too long: 9 tokens > 1 maximum"
    )
    assert "task" in blocks_in(repaired, "text") and "x" * 9000 not in blocks_in(repaired, "text")
