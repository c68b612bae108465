from .notation import (
    ATTACHED,
    CLAUDE,
    CP,
    NO_OUTPUT,
    NOVA,
    PLAIN,
    REDACTED,
    A,
    Case,
    R,
    U,
    doc,
    empty,
    healed,
    img,
    req,
    res,
    unchanged,
    use,
)


def cited(*texts):
    return {"citationsContent": {"content": [{"text": text} for text in texts]}}


CASES = [
    *(
        Case(f"blank text {blank!a}", "blank-text", req(U(blank, "hi")), req(U("hi")))
        for blank in ("", " ", "\n\t", "\u00a0\u2003", None)
    ),
    Case(
        "blank text beside a call",
        "blank-text",
        req(U("q"), A("", use("a")), U(res("a"))),
        req(U("q"), A(use("a")), U(res("a"))),
    ),
    Case(
        "empty text between signed reasoning",
        "blank-text",
        req(U("q"), A(R(), "", REDACTED, "a"), U("q")),
        req(U("q"), A(R(), " ", REDACTED, "a"), U("q")),
        CLAUDE,
    ),
    Case(
        "blank text beside unsigned reasoning",
        "blank-text",
        req(U("q"), A(R(None), " ", R(), "a"), U("q")),
        req(U("q"), A(R(None), R(), "a"), U("q")),
    ),
    unchanged(
        "whitespace between signed reasoning", req(U("q"), A(R(), "\n", R(), "a"), U("q")), CLAUDE
    ),
    unchanged(
        "whitespace between a document and a cache point", req(U("q", doc(), "\n", CP)), CLAUDE
    ),
    Case(
        "the same whitespace as a turn's only text",
        "blank-text document-without-text",
        req(U(doc(), "\n", CP)),
        req(U(doc(), ATTACHED, CP)),
    ),
    healed(
        "kept whitespace that a model rejects",
        "blank-text",
        "whitespace",
        req(U("q"), A(R(), "\n", R(), "a"), U("q")),
        req(U("q"), A(R(), R(), "a"), U("q")),
    ),
    unchanged("text with whitespace around it", req(U("  hi \n"))),
    Case(
        "blank system block",
        "blank-system",
        req(U("q"), system=["", "be kind"]),
        req(U("q"), system=["be kind"]),
    ),
    Case("only blank system blocks", "blank-system", req(U("q"), system=[" ", None]), req(U("q"))),
    Case(
        "blank system block and a cache point",
        "blank-system",
        req(U("q"), system=[" ", CP]),
        req(U("q")),
    ),
    Case(
        "blank system block that strands a cache point",
        "blank-system cache-point",
        req(U("q"), system=[" ", CP, "be kind"]),
        req(U("q"), system=["be kind"]),
    ),
    unchanged("empty system list", req(U("q"), system=[])),
    *(
        Case(
            f"empty result {number}",
            "empty-tool-result",
            req(U("q"), A(use("a")), U(result)),
            req(U("q"), A(use("a")), U(res("a", NO_OUTPUT))),
        )
        for number, result in enumerate(
            [empty("a"), res("a", ""), res("a", " ", None), empty("a", content=None)]
        )
    ),
    Case(
        "empty error result, even beside an image",
        "empty-tool-result",
        req(U("q"), A(use("a")), U(empty("a", status="error"), img())),
        req(U("q"), A(use("a")), U(res("a", NO_OUTPUT, status="error"), img())),
        NOVA,
    ),
    Case(
        "blank text beside real output",
        "empty-tool-result",
        req(U("q"), A(use("a")), U(res("a", "", img()))),
        req(U("q"), A(use("a")), U(res("a", img()))),
    ),
    unchanged(
        "blank result beside its image", req(U("q"), A(use("a")), U(res("a", ""), img())), NOVA
    ),
    healed(
        "blank result beside its image, rejected",
        "empty-tool-result",
        PLAIN,
        req(U("q"), A(use("a")), U(res("a", ""), img())),
        req(U("q"), A(use("a")), U(res("a", NO_OUTPUT), img())),
    ),
    unchanged("empty JSON result", req(U("q"), A(use("a")), U(res("a", {"json": {}})))),
    healed(
        "half an emoji",
        "lone-surrogate",
        "lone-surrogate",
        req(
            U("\ud83d \U0001f600"),
            A(use("a", input={"k\ud83d": ["\ude00"]})),
            U(res("a", "x\ud83d")),
            system=["\ud83d"],
        ),
        req(
            U("\ufffd \U0001f600"),
            A(use("a", input={"k\ufffd": ["\ufffd"]})),
            U(res("a", "x\ufffd")),
            system=["\ufffd"],
        ),
    ),
    Case(
        "blank cited text",
        "blank-text",
        req(U("q"), A(cited(""), cited("a", " ")), U("q")),
        req(U("q"), A(cited("a")), U("q")),
    ),
]
