from .notation import (
    CLAUDE,
    CONTINUE,
    CP,
    LLAMA,
    MISTRAL_LARGE,
    NO_RESULT,
    NOVA,
    OPUS_4_8,
    SONNET_4,
    WRITER,
    A,
    R,
    U,
    doc,
    healed,
    img,
    req,
    res,
    unchanged,
    use,
)

SAID = '[the assistant said, with this call] "looking"'
RECEIVED = A("[tool results received]")


def answered_by(*messages):
    return req(U("q"), A(use("a")), *messages)


CASES = [
    healed(
        "text after a call",
        "text-after-call",
        SONNET_4,
        req(U("q"), A(R(), use("a"), "t"), U(res("a"))),
        req(U("q"), A(R(), "t", use("a")), U(res("a"))),
    ),
    healed(
        "text after a call, reported as a prefill",
        "text-after-call",
        OPUS_4_8,
        req(U("q"), A(use("a"), R(), "t"), U(res("a"))),
        req(U("q"), A("t", R(), use("a")), U(res("a"))),
    ),
    healed(
        "text after a call, and a real prefill",
        "trailing-assistant text-after-call",
        OPUS_4_8,
        req(U("q"), A(use("a"), "t"), U(res("a")), A("so")),
        req(U("q"), A("t", use("a")), U(res("a")), A("so"), U(CONTINUE)),
        resends=3,
    ),
    healed(
        "text before a result",
        "results-first",
        CLAUDE,
        answered_by(U("note", res("a"))),
        answered_by(U(res("a"), "note")),
    ),
    healed(
        "text beside a result",
        "content-beside-result",
        LLAMA,
        answered_by(U(res("a"), "next")),
        answered_by(U(res("a")), RECEIVED, U("next")),
    ),
    healed(
        "text in the message after a result",
        "content-beside-result",
        WRITER,
        answered_by(U(res("a")), U("next")),
        answered_by(U(res("a")), RECEIVED, U("next")),
    ),
    healed(
        "document beside a result",
        "content-beside-result",
        CLAUDE,
        answered_by(U(res("a"), CP, "see", doc())),
        answered_by(U(res("a"), CP), RECEIVED, U("see", doc())),
    ),
    healed(
        "interrupted call, for Llama",
        "unanswered-call content-beside-result",
        LLAMA,
        answered_by(U("stop")),
        answered_by(U(res("a", NO_RESULT)), RECEIVED, U("stop")),
    ),
    unchanged(
        "anything beside a result, for Nova", answered_by(U(res("a"), "see", img(), doc())), NOVA
    ),
    unchanged(
        "text, an image and a PDF beside a result",
        answered_by(U(res("a"), "see", img(), doc(format="pdf"))),
        CLAUDE,
    ),
    unchanged(
        "a video beside a result",
        answered_by(U(res("a"), {"video": {"format": "mp4", "source": {"bytes": b"film"}}})),
        NOVA,
    ),
    healed(
        "text beside a call",
        "text-beside-call",
        LLAMA,
        req(U("q"), A("looking", use("a")), U(res("a"))),
        answered_by(U(res("a", SAID, "ok"))),
    ),
    healed(
        "text in the message before a call",
        "text-beside-call empty-message",
        MISTRAL_LARGE,
        req(U("q"), A("looking"), A(use("a")), U(res("a"))),
        answered_by(U(res("a", SAID, "ok"))),
    ),
]
