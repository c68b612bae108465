from .notation import (
    CLAUDE,
    KIMI,
    MISTRAL_LARGE,
    MISTRAL_SMALL,
    WRITER,
    A,
    Case,
    U,
    healed,
    req,
    res,
    spec,
    unchanged,
    use,
)


def called(*calls, tools=None):
    ids = [call["toolUse"]["toolUseId"] for call in calls]
    return req(U("q"), A(*calls), U(*map(res, ids)), tools=tools)


def answered(*content, **fields):
    return req(U("q"), A(use("a")), U(res("a", *content, **fields)))


CASES = [
    *(
        Case(f"tool name {bad!a:.30}", "tool-name", called(use("a", bad)), called(use("a", good)))
        for bad, good in [
            ("brain</arg_value>", "brain__arg_value_"),
            ("x" * 70, "x" * 64),
            ("name\n", "name_"),
            ("café", "caf_"),
            ("", "unnamed"),
            (None, "unnamed"),
            (" ", "_"),
            ("<|>", "___"),
            (12, "12"),
        ]
    ),
    Case(
        "tool name that would become a real tool's",
        "tool-name",
        called(use("a", "pay.now"), tools=[spec("pay_now")]),
        called(use("a", "pay_now_f2ea9d7c"), tools=[spec("pay_now")]),
    ),
    unchanged("valid name of no declared tool", called(use("a", "brain-v2"))),
    Case(
        "foreign ids",
        "tool-use-id",
        called(use("a|b"), use("a/b")),
        called(use("a_b_7f02cd3b8cecaf08"), use("a_b_18b21c515025d588")),
    ),
    Case("empty id", "tool-use-id", called(use("")), called(use("_0f7939a697d6c95f"))),
    Case(
        "long id",
        "tool-use-id",
        called(use("x" * 65)),
        called(use("xxxxxxxxxxxxxxxxxxxxxxxxxx_xxxxxxxxxxxxxxxxxxxx_4bda63d108698689")),
    ),
    unchanged("id with a dot and a colon", called(use("functions.get_temperature:0")), KIMI),
    healed(
        "id with a dot, for Claude",
        "narrow-tool-use-id",
        CLAUDE,
        called(use("f.g:0"), use("b")),
        called(use("f_g_0_2aa82f8bc54977e5"), use("b")),
    ),
    healed(
        "id of nine characters",
        "narrow-tool-use-id",
        MISTRAL_SMALL,
        called(use("a"), use("abcDEF123")),
        called(use("ce4f3a8b0"), use("abcDEF123")),
    ),
    *(
        Case(
            f"tool input {bad!a}",
            "tool-input",
            called(use("a", input=bad)),
            called(use("a", input=good)),
        )
        for bad, good in [
            (None, {}),
            ("", {}),
            ('{"x": 1.50, "y": 12345678901234567890123}', {"x": 1.5, "y": 12345678901234567890123}),
            *(
                (value, {"value": value})
                for value in (
                    '{"x": ',
                    "[1]",
                    [1],
                    0,
                    False,
                    '{"x": NaN}',
                    '{"x": 1e999}',
                    '{"x": 0.12345678901234567890123}',
                    '{"x": 1, "x": 2}',
                )
            ),
        ]
    ),
    healed(
        "empty key",
        "empty-key",
        "empty-key",
        called(use("a", input={"l": [{"": 1, "_": 2}]})),
        called(use("a", input={"l": [{"__": 1, "_": 2}]})),
    ),
    *(
        Case(f"JSON result {text}", "result-json", answered({"json": value}), answered(text))
        for value, text in [([1, "é"], '[1, "é"]'), ("", '""'), (0, "0")]
    ),
    unchanged("status", answered("no", status="error"), CLAUDE),
    healed(
        "status refused", "result-status", WRITER, answered("ok", status="success"), answered("ok")
    ),
    healed(
        "error status refused",
        "result-status",
        WRITER,
        answered("no", status="error"),
        answered("[the tool reported an error]", "no"),
    ),
    healed(
        "null JSON, refused", "result-json", "null-json", answered({"json": None}), answered("null")
    ),
    unchanged("null JSON", answered({"json": None}), MISTRAL_LARGE),
    *(
        Case(f"text that is {text}", "result-json", answered({"text": value}), answered(text))
        for value, text in [(0, "0"), (1.5, "1.5"), ([], "[]"), ({"a": True}, '{"a": true}')]
    ),
    healed(
        "key of whitespace",
        "empty-key",
        "empty-key",
        called(use("a", input={" ": 1})),
        called(use("a", input={"_": 1})),
    ),
    healed(
        "empty key in a result",
        "empty-key",
        "empty-key-in-result",
        answered({"json": {"k": {"": 1}}}),
        answered({"json": {"k": {"_": 1}}}),
    ),
    healed(
        "several texts in a result",
        "result-parts",
        "several-texts-in-result",
        answered("one", {"json": {}}, "two"),
        answered("one\ntwo", {"json": {}}),
    ),
]
