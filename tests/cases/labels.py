from .. import files
from .notation import (
    ATTACHED,
    CLAUDE,
    CP,
    FROM_TOOL,
    GPT_5_6,
    JPEG,
    PIXTRAL,
    PNG,
    A,
    Case,
    U,
    doc,
    healed,
    img,
    req,
    res,
    unchanged,
    use,
)

MOVED = "[the image from this tool result follows the results]"


def showing(*content):
    return req(U("see", *content))


def guarded(label):
    return showing({"guardContent": img(label, JPEG)})


CASES = [
    *(
        Case(f"document name {bad!a:.30}", "document-name", showing(doc(bad)), showing(doc(good)))
        for bad, good in [
            ("Résumé.pdf", "Resume pdf"),
            ("Łódź  Ærø", "Lodz AEro"),
            ("a\u00a0b\tc", "a b c"),
            ("a  b", "a b"),
            ("", "document"),
            (None, "document"),
        ]
    ),
    Case(
        "repeated document names",
        "document-name",
        req(U("see", doc("a"), doc("a")), A(use("a")), U(res("a", doc("a"), doc("a (2)")))),
        req(
            U("see", doc("a"), doc("a (2)")),
            A(use("a")),
            U(res("a", doc("a (3)"), doc("a (2) (2)"))),
        ),
    ),
    Case(
        "repeated name with a trailing space",
        "document-name",
        showing(doc("a "), doc("a ")),
        showing(doc("a "), doc("a (2)")),
    ),
    Case(
        "names are numbered in wire order after a merge",
        "empty-message unanswered-call orphan-result document-name",
        req(U("q"), A("t"), U(), A(use("a"), res("a", doc("n")), res("b", doc("n")))),
        req(
            U("q"),
            A("t", use("a"), '[tool output] {"toolUseId": "b", "content": []}'),
            U(res("a", doc("n")), "[attached to the tool output above]", doc("n (2)")),
        ),
    ),
    unchanged("underscores and outer spaces in a name", showing(doc(" my_notes [1] ")), CLAUDE),
    Case("document alone", "document-without-text", req(U(doc())), req(U(doc(), ATTACHED))),
    Case(
        "document and a cache point",
        "document-without-text",
        req(U(doc(), CP)),
        req(U(doc(), ATTACHED, CP)),
        CLAUDE,
    ),
    unchanged("document inside a result", req(U("q"), A(use("a")), U(res("a", doc()))), CLAUDE),
    *(
        Case(
            f"{bad} label on {data[:4]!a}",
            "image-format",
            showing(img(bad, data)),
            showing(img(good, data)),
        )
        for bad, data, good in [
            ("jpg", JPEG, "jpeg"),
            ("png", JPEG, "jpeg"),
            ("JPEG", PNG, "png"),
            ("png", files.picture("gif"), "gif"),
            ("png", files.picture("webp"), "webp"),
            ("JPG", b"", "jpeg"),
            ("image/png", b"", "png"),
        ]
    ),
    Case(
        "mislabelled image in a result",
        "image-format",
        req(U("q"), A(use("a")), U(res("a", img("jpeg")))),
        req(U("q"), A(use("a")), U(res("a", img()))),
    ),
    Case(
        "mislabelled guarded image",
        "image-format",
        guarded("png"),
        guarded("jpeg"),
        fails_unguarded=False,
    ),
    unchanged("image of unknown bytes", showing(img("png", b"????"))),
    healed(
        "image in a result",
        "result-image",
        GPT_5_6,
        req(U("q"), A(use("a"), use("b")), U(res("a", img()), res("b"), "t")),
        req(U("q"), A(use("a"), use("b")), U(res("a", MOVED), res("b"), FROM_TOOL, img(), "t")),
    ),
    healed(
        "image in a result, with nothing allowed beside it",
        "result-image content-beside-result",
        PIXTRAL,
        req(U("q"), A(use("a")), U(res("a", img()))),
        req(
            U("q"),
            A(use("a")),
            U(res("a", MOVED)),
            A("[tool results received]"),
            U(FROM_TOOL, img()),
        ),
        resends=2,
    ),
    Case(
        "names in other scripts",
        "document-name",
        showing(doc("契約書.pdf"), doc("Счёт [1].pdf")),
        showing(
            '[the next document is named "契約書.pdf"]',
            doc("pdf"),
            '[the next document is named "Счёт \\u005b1\\u005d.pdf"]',
            doc("[1] pdf"),
        ),
    ),
    Case(
        "name too long, inside a result",
        "document-name",
        req(U("q"), A(use("a")), U(res("a", doc("x" * 201)))),
        req(
            U("q"),
            A(use("a")),
            U(res("a", f'[the next document is named "{"x" * 201}"]', doc("x" * 200))),
        ),
    ),
    healed(
        "image in an error result",
        "result-image",
        CLAUDE,
        req(U("q"), A(use("a"), use("b")), U(res("a", img(), status="error"), res("b", img()))),
        req(
            U("q"),
            A(use("a"), use("b")),
            U(res("a", MOVED, status="error"), res("b", img()), FROM_TOOL, img()),
        ),
    ),
]
