import json

from .notation import FROM_TOOL, A, Case, U, found, healed, img, req, res, unchanged, use

SAID = '[the assistant said, with this call] "t"'


def output(*content):
    return f"[tool output] {json.dumps({'toolUseId': 'a', 'content': content})}"


def answered(*content):
    return req(U("q"), A(use("a"), use("b")), U(*content))


CASES = [
    unchanged("text beside a search result, accepted", answered(res("a", found(), "t"), res("b"))),
    healed(
        "other parts beside a search result",
        "mixed-result",
        "mixed-search-result",
        answered(res("a", "t", found(), {"json": {"k": 1}}, img()), res("b"), "q"),
        answered(res("a", found()), res("b"), output("t", {"k": 1}), FROM_TOOL, img(), "q"),
    ),
    Case(
        "a second result, for a search",
        "duplicate-tool-id mixed-result",
        answered(res("a", "t"), res("a", found()), res("b")),
        answered(res("a", found()), res("b"), output("t")),
    ),
    healed(
        "text beside calls, one of them a search",
        "text-beside-call",
        "text-beside-call mixed-search-result",
        req(U("q"), A("t", use("a"), use("b")), U(res("a", found()), res("b"))),
        answered(res("a", found()), res("b", SAID, "ok")),
    ),
    healed(
        "text beside a search",
        "text-beside-call",
        "text-beside-call mixed-search-result",
        req(U("q"), A("t", use("a")), U(res("a", found()))),
        req(U("q"), A(use("a")), U(res("a", found()), SAID)),
    ),
    healed(
        "the status of a search that failed",
        "result-status mixed-result",
        "result-status mixed-search-result",
        answered(res("a", found(), status="error"), res("b")),
        answered(res("a", found()), res("b"), output("[the tool reported an error]")),
    ),
]
