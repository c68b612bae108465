from .notation import (
    CLAUDE,
    CONTINUE,
    FROM_TOOL,
    NO_RESULT,
    NOVA,
    PROMPT,
    SONNET_4_6,
    A,
    Case,
    R,
    S,
    U,
    doc,
    empty,
    healed,
    img,
    req,
    res,
    spec,
    unchanged,
    use,
)

CALL_TEXT = '[tool call] {"toolUseId": "a", "name": "f", "input": {}}'
OUTPUT_TEXT = '[tool output] {"toolUseId": "a", "content": ["ok"]}'
SECOND_A = "a_2_46b9a6439f032e16"
SERVER = (use("s", type="server_tool_use"), res("s", type="code_result"))

CASES = [
    Case(
        "results in two messages",
        "split-results",
        req(U("q"), A(use("a"), use("b")), U(res("a")), U(res("b"))),
        req(U("q"), A(use("a"), use("b")), U(res("a"), res("b"))),
    ),
    Case(
        "calls and results in two messages each",
        "split-results",
        req(U("q"), A("t"), A(use("a")), A(use("b")), U(res("b")), U(res("a")), U("next")),
        req(U("q"), A("t"), A(use("a"), use("b")), U(res("b"), res("a")), U("next")),
    ),
    Case(
        "the user speaks before the result",
        "split-results",
        req(U("q"), A(use("a")), U("wait"), U(res("a"))),
        req(U("q"), A(use("a")), U(res("a"), "wait")),
        CLAUDE,
    ),
    Case(
        "an empty reply between text and result",
        "empty-message split-results",
        req(U("q"), A(use("a")), U("wait"), A(), U(res("a"))),
        req(U("q"), A(use("a")), U(res("a"), "wait")),
        CLAUDE,
    ),
    Case(
        "two calls with one id",
        "duplicate-tool-id",
        req(U("q"), A(use("a"), use("a")), U(res("a", "1"), res("a", "2"))),
        req(U("q"), A(use("a"), use(SECOND_A)), U(res("a", "1"), res(SECOND_A, "2"))),
    ),
    Case(
        "two calls with one id and one result",
        "duplicate-tool-id unanswered-call",
        req(U("q"), A(use("a"), use("a")), U(res("a"))),
        req(U("q"), A(use("a"), use(SECOND_A)), U(res(SECOND_A, NO_RESULT), res("a"))),
    ),
    Case(
        "a result message sent twice",
        "split-results duplicate-tool-id",
        req(U("q"), A(use("a")), U(res("a", status="error")), U(res("a", status="error"))),
        req(U("q"), A(use("a")), U(res("a", status="error"))),
    ),
    Case(
        "two different results",
        "duplicate-tool-id",
        req(U("q"), A(use("a")), U(res("a", "1", status="error"), res("a", "2", status="success"))),
        req(U("q"), A(use("a")), U(res("a", "1", "2"))),
    ),
    Case(
        "an empty result, then a real one",
        "empty-tool-result duplicate-tool-id",
        req(U("q"), A(use("a")), U(empty("a"), res("a"))),
        req(U("q"), A(use("a")), U(res("a"))),
    ),
    unchanged(
        "one id in two turns",
        req(U("q"), A(use("a")), U(res("a")), A(use("a")), U(res("a"))),
        SONNET_4_6,
    ),
    Case(
        "interrupted call",
        "unanswered-call",
        req(U("q"), A(use("a")), U("stop")),
        req(U("q"), A(use("a")), U(res("a", NO_RESULT), "stop")),
        CLAUDE,
    ),
    Case(
        "history ends on a call",
        "unanswered-call",
        req(U("q"), A(use("a"))),
        req(U("q"), A(use("a")), U(res("a", NO_RESULT))),
    ),
    Case(
        "the model went on after a lost result",
        "unanswered-call",
        req(U("q"), A(use("a")), A(use("b")), U(res("b"))),
        req(U("q"), A(use("a")), U(res("a", NO_RESULT)), A(use("b")), U(res("b"))),
    ),
    Case(
        "a blank turn after a call",
        "empty-message unanswered-call",
        req(U("q"), A(use("a")), U(), A("t"), U("q")),
        req(U("q"), A(use("a")), U(res("a", NO_RESULT)), A("t"), U("q")),
    ),
    Case(
        "call trimmed away",
        "orphan-result",
        req(U(res("a", "ok", img(), doc()), "q")),
        req(U(OUTPUT_TEXT, FROM_TOOL, img(), FROM_TOOL, doc(), "q"), tools=[spec()]),
    ),
    Case(
        "late result",
        "unanswered-call orphan-result",
        req(U("q"), A(use("a")), U("stop"), A("fine"), U(res("a"))),
        req(U("q"), A(use("a")), U(res("a", NO_RESULT), "stop"), A("fine"), U(OUTPUT_TEXT)),
    ),
    Case(
        "orphan ahead of a real result",
        "orphan-result",
        req(U("q"), A(use("b")), U(res("a"), res("b"))),
        req(U("q"), A(use("b")), U(res("b"), OUTPUT_TEXT)),
        CLAUDE,
    ),
    Case(
        "call and reasoning in a user turn",
        "misplaced-block",
        req(U("summary", R(), use("a"))),
        req(U("summary", CALL_TEXT), tools=[spec()]),
    ),
    Case(
        "call and result in a user turn",
        "misplaced-block orphan-result",
        req(U(use("a"), res("a"))),
        req(U(CALL_TEXT, OUTPUT_TEXT), tools=[spec()]),
    ),
    Case(
        "only reasoning in a user turn",
        "misplaced-block empty-message",
        req(U("q"), A("a"), U(R())),
        req(U("q"), A("a"), U(CONTINUE)),
    ),
    Case(
        "summary call",
        "missing-tool-config",
        req(U("q"), A(use("a")), U(res("a"), "sum up"), tools=False),
        req(U("q"), A(CALL_TEXT), U(OUTPUT_TEXT, "sum up")),
    ),
    Case(
        "summary call with an empty tool list",
        "tool-spec missing-tool-config",
        req(U("q"), A(use("a")), U(res("a")), tools=[]),
        req(U("q"), A(CALL_TEXT), U(OUTPUT_TEXT)),
    ),
    unchanged(
        "a managed prompt brings the tools",
        req(U("q"), A(use("a")), U(res("a")), tools=False),
        PROMPT,
    ),
    Case(
        "result in the call's own message",
        "unanswered-call image-format",
        req(U("q"), A(use("a"), res("a", img("jpg"))), U("next")),
        req(U("q"), A(use("a")), U(res("a", img()), "next")),
    ),
    Case(
        "a system message after an interrupted call",
        "unanswered-call",
        req(U("q"), A(use("a")), S("s"), U("q")),
        req(U("q"), A(use("a")), U(res("a", NO_RESULT)), S("s"), U("q")),
    ),
    unchanged("server tool", req(U("q"), A(*SERVER, use("a")), U(res("a"), "next")), NOVA),
    unchanged(
        "results in another order", req(U("q"), A(use("a"), use("b")), U(res("b"), res("a")))
    ),
    Case(
        "orphan with an image in the assistant's turn",
        "orphan-result",
        req(U("q"), A("t", res("a", "ok", img())), U("next")),
        req(
            U("q"),
            A("t", OUTPUT_TEXT),
            U("[attached to the tool output above]", img(), "next"),
            tools=[spec()],
        ),
    ),
    Case(
        "orphan with an image before a system message",
        "orphan-result",
        req(U("q"), A("t", res("a", "ok", img())), S("s"), U("next")),
        req(
            U("q"),
            A("t", OUTPUT_TEXT),
            U("[attached to the tool output above]", img()),
            S("s"),
            U("next"),
            tools=[spec()],
        ),
    ),
    Case(
        "orphan that holds guarded text",
        "orphan-result",
        req(U(res("a", {"guardContent": {"text": {"text": "x"}}}))),
        req(
            U(
                '[tool output] {"toolUseId": "a", "content": '
                '[{"guardContent": {"text": {"text": "x"}}}]}'
            ),
            tools=[spec()],
        ),
    ),
    healed(
        "one id in two turns, refused",
        "duplicate-tool-id",
        "id-in-two-turns",
        req(U("q"), A(use("a")), U(res("a")), A(use("a")), U(res("a"))),
        req(U("q"), A(use("a")), U(res("a")), A(use(SECOND_A)), U(res(SECOND_A))),
    ),
    healed(
        "server call cut off before its result",
        "unanswered-call",
        "unfinished-server-call",
        req(U("q"), A(SERVER[0]), U("q")),
        req(
            U("q"),
            A(
                '[tool call] {"toolUseId": "s", "name": "f", "input": {}, '
                '"type": "server_tool_use"}'
            ),
            U("q"),
            tools=[spec()],
        ),
    ),
]
