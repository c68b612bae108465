"""Generates requests with several faults at once.

Each piece of content gets a unique marker, so that a test can tell whether it reached the wire.
"""

import itertools
import json

from hypothesis import assume
from hypothesis import strategies as st

from .cases.notation import CP, JPEG, PNG, REDACTED, A, R, S, U, doc, empty, img, res, spec, use

IDS = ["a", "b", "c", "call|1", "f.g:0", ""]
UNKNOWN = {"futureBlock": {"text": " ", "toolUse": None}}


def _doc(name, format="txt"):
    return lambda mark: {"document": {**doc(name, format)["document"], "source": {"text": mark}}}


def _img(label, data):
    return lambda mark: img(label, data + mark.encode())


def _fixed(block):
    return lambda mark: block


# Each piece makes a block from a marker.
TEXT = [lambda mark: mark] * 3
BLANKS = [_fixed(blank) for blank in ("", "\n", None)]
MEDIA = [
    _doc("notes"),
    _doc("notes (2)", "pdf"),
    _doc("Résumé.pdf"),
    _img("png", PNG),
    _img("jpg", JPEG),
]
REASONING = [lambda mark: R(mark.lower()), _fixed(R(None)), _fixed(REDACTED)]
GUARDED = [lambda mark: {"guardContent": {"text": {"text": mark}}}]


def _calls(id):
    return [
        lambda mark: use(id, input={"k": mark}),
        lambda mark: use(id, "brain</arg_value>", input=json.dumps({"k": mark})),
        lambda mark: use(id, "mcp.f", input=[mark]),
    ]


def _results(id):
    return [
        lambda mark: res(id, f"{mark}-output", status="success"),
        lambda mark: res(id, "", {"json": [f"{mark}-output"]}, CP),
        lambda mark: res(id, MEDIA[0](f"{mark}-output"), MEDIA[4](f"{mark}-picture")),
        _fixed(empty(id, status="error")),
        _fixed(res(id, " ")),
    ]


CALLS = [call for id in IDS[:2] for call in _calls(id)]
RESULTS = [result for id in IDS[:2] for result in _results(id)]
EITHER = [*TEXT, *BLANKS, _fixed(CP), _fixed(CP)]
user_pieces = st.sampled_from([*EITHER, *MEDIA, *GUARDED])
assistant_pieces = st.sampled_from([*EITHER, *REASONING])

_users = st.lists(user_pieces, max_size=4).map(lambda pieces: [(U, pieces)])
_assistants = st.lists(assistant_pieces, max_size=4).map(lambda pieces: [(A, pieces)])
_chaos = st.tuples(
    st.sampled_from([U, A]),
    st.lists(st.sampled_from([*EITHER, *REASONING, *CALLS, *RESULTS]), max_size=4),
).map(lambda message: [message])


@st.composite
def _exchanges(draw):
    ids = draw(st.lists(st.sampled_from(IDS), min_size=1, max_size=3))
    calls = [draw(st.sampled_from(_calls(id))) for id in ids]
    results = [draw(st.sampled_from(_results(id))) for id in ids]
    asking = [*draw(st.lists(assistant_pieces, max_size=2)), *calls]
    answering = [*results, *draw(st.lists(user_pieces, max_size=2))]
    if draw(st.booleans()):
        return [(A, asking), (U, answering)]
    return [(A, asking), *((U, [piece]) for piece in answering)]


@st.composite
def outlines(draw):
    """Conversations that lost, repeated and swapped messages, and were then trimmed."""
    system = st.just([(S, TEXT[:1])])
    parts = st.one_of(_users, _assistants, _exchanges(), _exchanges(), _chaos, system)
    outline = list(itertools.chain.from_iterable(draw(st.lists(parts, min_size=1, max_size=6))))
    for damage, at in draw(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), max_size=3)):
        at %= len(outline) + 1
        here = outline[at : at + 1]
        if damage == 0:
            del outline[at : at + 1]
        elif damage == 1:
            outline[at:at] = here
        elif damage == 2:
            outline[at : at + 2] = outline[at : at + 2][::-1]
        else:
            del outline[: at // 2]
    return outline


def filled(outline, prefix="MARK"):
    marks = (f"{prefix}{number}X" for number in itertools.count())
    return [speaker(*(piece(next(marks)) for piece in pieces)) for speaker, pieces in outline]


def is_left_to_fail(messages):
    """The user says nothing, or three blank replies come last, or three that may lack results."""

    def speaks(message):
        blocks = [block for block in message["content"] if block != CP]
        if message["role"] == "user":
            blocks = [block for block in blocks if "reasoningContent" not in block]
        return any((block.get("text", "x") or "").strip() for block in blocks)

    def says_a_word(message):
        words = [block for block in message["content"] if "toolResult" not in block]
        return message["role"] == "user" and speaks({**message, "content": words})

    users = [message for message in messages if message["role"] == "user"]
    replies = [message for message in messages if message["role"] == "assistant"]
    is_a_loop = (
        len(replies) > 2 and messages[-3:] == replies[-3:] and not any(map(speaks, replies[-3:]))
    )
    since = list(itertools.takewhile(lambda each: not says_a_word(each), reversed(messages)))
    is_a_loop |= sum("toolUse'" in str(each) for each in since if each in replies) > 2
    return is_a_loop or (bool(users or replies) and not any(map(speaks, users or replies)))


TOOLS = [[spec()], [spec(), spec("mcp.f"), spec("mcp_f"), CP], [spec(schema={}), spec()], [], None]


@st.composite
def requests(draw, valid_tool_names=False):
    system = [{"text": text} for text in draw(st.sampled_from([["SYSTEM"], [" ", "SYSTEM"]]))]
    request = {"messages": filled(draw(outlines())), "system": system}
    assume(not is_left_to_fail(request["messages"]))
    tools = draw(st.sampled_from([TOOLS[0], *TOOLS[2:]] if valid_tool_names else TOOLS))
    if tools is not None:
        request["toolConfig"] = {"tools": tools}
    return request


@st.composite
def later_turns(draw):
    """A model's reply, with ids of its own, and what follows it."""
    reply = draw(st.lists(st.sampled_from([*TEXT, *BLANKS, *REASONING]), max_size=3))
    calls = draw(st.lists(st.sampled_from(["new1", "new2"]), max_size=2, unique=True))
    reply += [_calls(id)[0] for id in calls]
    answers = [_results(id)[0] for id in calls if draw(st.booleans())]
    rest = draw(st.lists(st.one_of(_users, _assistants), max_size=2))
    outline = [(A, reply), (U, answers + draw(st.lists(user_pieces, max_size=2)))]
    return filled([*outline, *itertools.chain.from_iterable(rest)], "LATER")
