"""Attachments that a model cannot read: mislabelled, broken, or of a kind that it does not take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BytesIO
from zipfile import BadZipFile, ZipFile

from .._request.blocks import Block
from .._request.files import ATTACHMENTS, IMAGE_FORMATS, TEXT_FORMATS, bytes_of, file_type, size_of
from .._request.identity import Fingerprint, fingerprint, size_in_fingerprint
from .._request.values import dig
from .errors import IMAGE_TOO_WIDE, WRONG_IMAGE_LABEL, WRONG_IMAGE_TYPE
from .helpers import pictures
from .helpers.markers import Reason, decoded, removable, take_out, text_of
from .helpers.question import last_reply
from .rule import Answer, Changes, Draft, Facts, Found, Reading, Rejection, Rule, Scope

_DOCUMENT_FORMATS = ("pdf", "doc", "docx", "xls", "xlsx", *TEXT_FORMATS)
_OTHER_BINARY_FORMATS = (
    *("ppt", "pptx", "xlsm", "odt", "ods", "odp", "epub", "zip", "gz", "mp3", "mp4", "wav"),
    *("jpg", "tif", "tiff", "bmp", "heic", *IMAGE_FORMATS),
)
_SPELLINGS = {"htm": "html", "markdown": "md", "text": "txt", "plain": "txt"}
_BAD_DOCUMENT = (
    "The PDF specified was not valid",
    "The document source bytes could not be parsed as the specified format",
    "The detected filetype is ... but the provided filetype was",
    "Unsupported MIME type",
    "document.format' failed to satisfy constraint",
)


@dataclass(frozen=True)
class Refused:
    fingerprint: Fingerprint
    reason: Reason


def _refusal_of(blocks: list[Block], reason: Reason, scope: Scope) -> Answer:
    return Answer(tuple(Refused(fingerprint(block), reason) for block in blocks), scope)


def _known(draft: Draft, facts: Facts) -> dict[Found, Refused]:
    refused = {fact.fingerprint: fact for fact in facts if isinstance(fact, Refused)}
    sizes = {each.size for each in refused}
    found = (f for f in draft.find(*ATTACHMENTS) if size_in_fingerprint(f[1]) in sizes)
    return {f: fact for f in found if (fact := refused.get(fingerprint(f[1])))}


def _true_format(document: Block) -> str | None:
    """The label that a document should have, where that is known."""
    data, given = bytes_of(document.body), document.body.get("format")
    kind = file_type(data)
    if data and kind == "zip":
        try:
            folders = {name.partition("/")[0] for name in ZipFile(BytesIO(data)).namelist()}
        except (BadZipFile, ValueError, NotImplementedError):
            return None
        return "xlsx" if "xl" in folders else "docx" if "word" in folders else None
    if kind in ("pdf", *IMAGE_FORMATS):
        return kind
    spelled = str(given).strip(" .").lower().rpartition("/")[2]
    if (spelled := _SPELLINGS.get(spelled, spelled)) in _DOCUMENT_FORMATS:
        return spelled
    if spelled in _OTHER_BINARY_FORMATS:
        return None  # text under a binary label is likely an error page, and not the file
    return "txt" if data and decoded(data) else None  # such as source code, or JSON


def _mislabelled(rejection: Rejection) -> Iterator[Answer]:
    documents = (block for _, block in rejection.sent.find("document"))
    wrong = [
        each for each in documents if _true_format(each) not in (None, each.body.get("format"))
    ]
    # A model may take anything as text, so those are suspected last.
    surely = [each for each in wrong if each.body.get("format") not in TEXT_FORMATS]
    for blocks in filter(None, (surely, wrong)):
        yield _refusal_of(blocks, Reason.UNREADABLE, Scope.ATTACHMENT)


@Rule(
    "document-format",
    "on-rejection",
    assumes=None,
    errors=dict.fromkeys(_BAD_DOCUMENT, _mislabelled),
)
def document_format(draft: Draft, facts: Facts) -> Changes:
    """A document's `format` is misspelt, such as `PDF` or `.pdf`, or its bytes contradict it.

    The label is taken from the bytes if they are a PDF, a Word file or an Excel file. Text with an
    unknown label becomes `txt`. An image becomes an image block.
    """
    for turn, block in _known(draft, facts):
        label = _true_format(block) if block.kind == "document" else None
        if label in IMAGE_FORMATS:
            image = block.as_kind("image", {"format": label, "source": block.body.get("source")})
            turn.replace(block, image)
            yield block, "sent a document that is an image as an image"
        elif label and label != block.body.get("format"):
            block.update(format=label)
            yield block, f"labelled a document as {label}"


@dataclass(frozen=True)
class Place:
    """A kind of attachment, directly in a message or inside a result. A model may take only one."""

    kind: str
    in_result: bool


def _place_of(block: Block) -> Place:
    return Place(block.kind, block.in_result)


_REMOTE_SOURCES = {"s3Location": Reason.IN_S3, "url": Reason.AT_A_URL}


def _remote(source: str, *kinds: str) -> Reading:
    """The facts are a kind of source, and a place in which the model refuses it."""

    def answers(rejection: Rejection) -> list[tuple[str, Place]]:
        blocks = [*rejection.named(*kinds), *(block for _, block in rejection.sent.find(*kinds))]
        remote = (block for block in blocks if dig(block.body, "source", source))
        return list(dict.fromkeys((source, _place_of(block)) for block in remote))

    return answers


def _is_broken_document(block: Block) -> bool:
    data, label = bytes_of(block.body), block.body.get("format")
    if data is None or label not in _DOCUMENT_FORMATS:
        return label is not None and label not in _DOCUMENT_FORMATS
    if label == "pdf":
        return b"%PDF" not in data[:1024] or b"%%EOF" not in data
    if label in ("docx", "xlsx"):
        return file_type(data) != "zip" or _true_format(block) != label
    if label in ("doc", "xls"):
        return file_type(data) != "office"
    return b"\0" in data


def _is_locked(block: Block) -> bool:
    return block.body.get("format") == "pdf" and b"/Encrypt" in (bytes_of(block.body) or b"")


def _is_reencoded(block: Block) -> bool:
    return any(block.body.get(key) is not block.original.get(key) for key in ("format", "source"))


def _finder(
    kind: str, reason: Reason, *tests: Callable[[Block], bool]
) -> Callable[[Rejection], Iterator[Answer]]:
    """Finds the refused attachments: by local tests, then by the path, then by guessing."""

    def answers(rejection: Rejection) -> Iterator[Answer]:
        sent = rejection.sent
        found = sent.find(kind)
        blocks = [block for _, block in found]
        can_go = {block for _, block in removable(sent, found, reason)}
        for test in tests:
            if failing := list(filter(test, blocks)):
                # Of several, the model may have refused only one.
                yield _refusal_of(
                    failing, reason, Scope.CONVERSATION if failing[1:] else Scope.ATTACHMENT
                )
                if not can_go.issuperset(failing):
                    return  # the error is the caller's to see
        # Offline, the error may be about the caller's own request, and already cured.
        if sent.is_offline and any(map(_is_reencoded, blocks)):
            return
        guesses = [rejection.named(kind)]
        if reason is Reason.UNREADABLE:
            guesses.append(list(filter(text_of, blocks)))  # this guess loses nothing
        if reason is not Reason.TOO_LARGE:
            # The old ones first, or a fresh worker would hide each new screenshot too.
            reply = last_reply(sent)
            old = [block for block in blocks if block.message <= reply]
            guesses += [old, [block for block in blocks if block.message > reply], blocks]
        for guess in filter(None, guesses):
            yield _refusal_of(guess, reason, Scope.CONVERSATION)

    return answers


def _too_large(rejection: Rejection) -> Iterator[Answer]:
    def over(unit: int, pdfs_too: bool) -> Callable[[Block], bool]:
        limit = float(rejection.captured[0]) * unit
        return lambda b: size_of(b.body) > limit and (pdfs_too or b.body.get("format") != "pdf")

    # Some models take larger PDFs, and the error does not say which megabyte it means.
    tests = [over(unit, pdfs_too) for unit in (2**20, 10**6) for pdfs_too in (False, True)]
    return _finder("document", Reason.TOO_LARGE, *tests)(rejection)


_BROKEN_IMAGE = _finder("image", Reason.UNREADABLE, lambda block: pictures.is_broken(block.body))


def _too_wide(rejection: Rejection) -> Iterator[Answer]:
    """For images that image-size cannot measure, as when Pillow is missing."""
    unmeasured = [each for each in rejection.named("image") if not pictures.longest_side(each.body)]
    if unmeasured:
        yield _refusal_of(unmeasured, Reason.TOO_LARGE, Scope.CONVERSATION)


def _wrong_type(rejection: Rejection) -> Iterator[Answer]:
    """No guessing here: the error is about a label, and image-format has tried those."""
    images = [block for _, block in rejection.sent.find("image")]
    types = {b: file_type(d) if (d := bytes_of(b.body, 30)) else b.body["format"] for b in images}
    if wrong := [block for block, kind in types.items() if kind not in IMAGE_FORMATS]:
        yield _refusal_of(wrong, Reason.UNREADABLE, Scope.ATTACHMENT)


@Rule(
    "refused-attachment",
    "on-rejection",
    assumes=None,
    errors={
        "Could not process image": _BROKEN_IMAGE,
        "Failed to sanitize image": _BROKEN_IMAGE,
        WRONG_IMAGE_LABEL: _wrong_type,
        WRONG_IMAGE_TYPE: _wrong_type,
        "The PDF specified is password protected": _finder("document", Reason.LOCKED, _is_locked),
        IMAGE_TOO_WIDE: _too_wide,
        "The maximum document size is <n> MB": _too_large,
        "document.source.type: Field required": _remote("s3Location", "document"),
        "This model doesn't support the s3Uri field": _remote("s3Location", *ATTACHMENTS),
        "URL sources are not supported": _remote("url", *ATTACHMENTS),
        **dict.fromkeys(_BAD_DOCUMENT, _finder("document", Reason.UNREADABLE, _is_broken_document)),
    },
)
def refused_attachment(draft: Draft, facts: Facts) -> Changes:
    """The model cannot read an attachment: it is corrupt, locked, too large, in S3 or at a URL.

    A text document that is not too large is sent as labelled text. An attachment from a tool gets a
    marker. The guard finds it by a local test, or by the error's path. Failing that, it tries those
    from before the last reply, then those since, and then both.
    """
    refused = {found: fact.reason for found, fact in _known(draft, facts).items()}
    for turn, block in draft.find(*ATTACHMENTS):
        for source, reason in _REMOTE_SOURCES.items():
            if (source, _place_of(block)) in facts and dig(block.body, "source", source):
                refused[turn, block] = reason
    for reason in dict.fromkeys(refused.values()):
        yield from take_out(draft, [each for each in refused if refused[each] is reason], reason)


def _all(kind: str) -> Reading:
    def answers(rejection: Rejection) -> Iterator[Answer]:
        yield Answer(tuple({_place_of(block) for _, block in rejection.sent.find(kind)}))

    return answers


@Rule(
    "unsupported-media",
    "on-rejection",
    assumes=None,
    errors={
        "This model doesn't support the image content block": _all("image"),
        "This model doesn't support the video content block": _all("video"),
        "This model doesn't support documents": _all("document"),
        "This model doesn't support the document field for user messages": _all("document"),
        "ContentBlock object at ... must set one of the following keys": _all("audio"),
    },
)
def unsupported_media(draft: Draft, facts: Facts) -> Changes:
    """The model takes no images, no videos, no documents or no audio.

    Text documents are sent as labelled text. Other attachments from tools get a marker.
    """
    found = draft.find(*{fact.kind for fact in facts})
    return take_out(draft, (f for f in found if _place_of(f[1]) in facts), Reason.UNSUPPORTED)


@Rule("refused-upload", "off", errors=[])
def refused_upload(draft: Draft, facts: Facts) -> Changes:
    """The model refuses an upload: it is unreadable, too large, one too many, or of a wrong kind.

    With this rule on, an upload gets a marker just as an attachment from a tool does, and the
    newest upload too. That suits a chat, where the model can tell a person what it cannot see.
    """
    return ()  # the other rules do the work: `removable` asks whether this one is on
