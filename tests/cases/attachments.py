from .. import files
from .notation import (
    CLAUDE,
    CLAUDE_3,
    FROM_TOOL,
    NOVA,
    NOVA_MICRO,
    PNG,
    A,
    U,
    doc,
    earlier,
    healed,
    img,
    req,
    res,
    unchanged,
    use,
)

UNREADABLE = "[image removed: it could not be read]"
UNSUPPORTED = "removed: this model does not take such attachments]"
TOO_MANY = "removed: the conversation has too many attachments]"
VIDEO = {"video": {"format": "mp4", "source": {"bytes": b"\0\0\0\x18ftypmp42"}}}
S3_IMAGE = img("png", None)
S3_VIDEO = {"video": {**S3_IMAGE["image"], "format": "mp4"}}
AUDIO = {"audio": {"format": "mp3", "source": {"bytes": b"ID3"}}}
WORD, EXCEL = files.office_file("word"), files.office_file("xl")
SHOTS = [img("png", files.picture(seed=n)) for n in range(21)]
PDFS = [doc(f"d{n}", "pdf") for n in range(6)]


def as_text(name):
    return f'[document] {{"name": "{name}", "text": "words"}}'


def from_tool(*content):
    return req(U("q"), A(use("a")), U(res("a", *content)))


CASES = [
    *(
        healed(
            f"document label {bad} on {good}",
            "document-format",
            CLAUDE,
            req(U("q", doc("d", bad, data))),
            req(U("q", doc("d", good, data))),
        )
        for bad, good, data in [
            ("PDF", "pdf", files.pdf()),
            (".pdf", "pdf", files.pdf()),
            ("pdf", "docx", WORD),
            ("docx", "xlsx", EXCEL),
            ("json", "txt", b'{"a": 1}'),
        ]
    ),
    healed(
        "picture uploaded as a PDF",
        "document-format",
        CLAUDE,
        req(U("q", doc("d", "pdf", PNG))),
        req(U("q", img())),
    ),
    healed(
        "cut-off download",
        "refused-attachment",
        CLAUDE,
        from_tool(img(), img("png", PNG[:500])),
        from_tool(img(), UNREADABLE),
    ),
    healed(
        "cut-off PDF",
        "refused-attachment",
        CLAUDE,
        earlier(doc("good", "pdf"), doc("bad", "pdf", files.pdf()[:200])),
        earlier(doc("good", "pdf"), '[document "bad" removed: it could not be read]'),
    ),
    healed(
        "locked PDF",
        "refused-attachment",
        CLAUDE,
        earlier(doc("d", "pdf", files.pdf() + b"/Encrypt")),
        earlier('[document "d" removed: it is password protected]'),
    ),
    healed(
        "image in S3",
        "refused-attachment",
        CLAUDE,
        earlier(img("png", None), img()),
        earlier("[image removed: this model cannot read it from S3]", img()),
    ),
    unchanged("image in S3, for Nova", earlier(img("png", None)), NOVA),
    healed(
        "old image on a text model",
        "unsupported-media",
        NOVA_MICRO,
        earlier(img()),
        earlier(f"[image {UNSUPPORTED}"),
    ),
    healed(
        "video from a tool",
        "unsupported-media",
        CLAUDE,
        from_tool(VIDEO),
        from_tool(f"[video {UNSUPPORTED}"),
    ),
    healed(
        "old audio", "unsupported-media", CLAUDE, earlier(AUDIO), earlier(f"[audio {UNSUPPORTED}")
    ),
    healed(
        "documents on a text model",
        "unsupported-media",
        NOVA_MICRO,
        req(U("q", PDFS[0]), A("a"), U("q", doc("new", data="words".encode("utf-16")))),
        req(U("q", f'[document "d0" {UNSUPPORTED}'), A("a"), U("q", as_text("new"))),
    ),
    healed(
        "the 21st screenshot",
        "attachment-count",
        CLAUDE_3,
        earlier(*SHOTS),
        earlier(*[f"[image {TOO_MANY}"] * 5, *SHOTS[5:]),
    ),
    healed(
        "the sixth PDF",
        "attachment-count",
        CLAUDE,
        earlier(*PDFS),
        earlier(*(f'[document "d{n}" {TOO_MANY}' for n in range(3)), *PDFS[3:]),
    ),
    healed(
        "the sixth file, where one is text",
        "attachment-count",
        NOVA,
        req(U("q", *PDFS[:5], doc())),
        req(U("q", *PDFS[:5], as_text("notes"))),
    ),
    healed(
        "too many pages",
        "attachment-count",
        CLAUDE,
        earlier(doc("a", "pdf", files.pdf(10)), doc("b", "pdf", files.pdf(95))),
        earlier(f'[document "a" {TOO_MANY}', doc("b", "pdf", files.pdf(95))),
    ),
    healed(
        "a tool's document, on a model that takes none",
        "unsupported-media",
        "document-field",
        from_tool(PDFS[0]),
        from_tool(f'[document "d0" {UNSUPPORTED}'),
    ),
    healed(
        "S3 inside a result",
        "result-image",
        "s3-in-result",
        from_tool(S3_IMAGE, S3_VIDEO),
        req(
            U("q"),
            A(use("a")),
            U(
                res("a", S3_IMAGE, "[the video from this tool result follows the results]"),
                FROM_TOOL,
                S3_VIDEO,
            ),
        ),
    ),
]
