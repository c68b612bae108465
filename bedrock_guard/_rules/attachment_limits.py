"""How large an image may be, and how many attachments a request may have."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from .._request.blocks import Block
from .._request.files import ATTACHMENTS, bytes_of, size_of
from .helpers import pictures
from .helpers.markers import Reason, as_text, removable, take_out
from .helpers.question import last_reply
from .helpers.texts import RESIZED, text_for
from .rule import Answer, Changes, Draft, Facts, Found, Reading, Rejection, Rule, Scope

LARGEST_BODY = 25_000_000  # bytes

_HALVINGS = 5
_MANY_IMAGES = 20  # with more, Claude has a lower limit on pixels
_PAGE = re.compile(rb"/Type\s*/Page\b")


@dataclass(frozen=True)
class MaxSide:
    limit: int
    spares: int = 0  # it holds only in a request with more images than this


@Rule(
    "image-size",
    "on-rejection",
    assumes=None,
    errors={
        # Both numbers are lengths of base64. The fact is the limit in bytes.
        "image exceeds ... maximum: <n> bytes > <n> bytes": lambda r: [r.numbers[1] // 4 * 3],
        "exceed max allowed size: <n> pixels": lambda rejection: [MaxSide(*rejection.numbers)],
        "exceed max allowed size for many-image requests: <n> pixels": lambda rejection: [
            MaxSide(rejection.numbers[0], min(_MANY_IMAGES, len(rejection.sent.find("image")) - 1))
        ],
    },
)
def image_size(draft: Draft, facts: Facts) -> Changes:
    """An image has too many bytes, or too many pixels on a side.

    A heavy image is encoded again at its own size, and resized only if that is not enough. A text
    before a resized image gives both sizes. That needs Pillow, the `images` extra. Under the lower
    limit for more than 20 images, old images from tools get a marker first, so that the newest
    screenshot keeps its coordinates. An image with more than 8 bits a channel is never changed, and
    one marked `oversized_image: "error"` is never resized. An image from a tool that cannot be made
    to fit gets a marker.
    """
    sides = sorted((fact for fact in facts if isinstance(fact, MaxSide)), key=lambda f: f.spares)
    for side in sides:
        if side.spares > 0:
            yield from _make_way(draft, side)
    images = draft.find("image")
    max_bytes = min((fact for fact in facts if isinstance(fact, int)), default=sys.maxsize)
    max_side = min((side.limit for side in sides if len(images) > side.spares), default=None)
    failed = []
    for turn, image in images:
        is_wide = max_side and pictures.longest_side(image.body) > max_side
        if not is_wide and size_of(image.body) <= max_bytes:
            continue
        picture = pictures.shrunk(image.body, max_bytes, max_side if is_wide else None)
        if picture and picture.size == picture.old_size:
            image.update(format=picture.format, source={"bytes": picture.data})
            yield image, "encoded an image again, at its own size"
        elif image.body.get("oversized_image") == "error":
            continue
        elif picture:
            image.update(format=picture.format, source={"bytes": picture.data})
            note = RESIZED.format(*picture.old_size, *picture.size)
            turn.replace(image, text_for(image, note), image)
            yield image, "resized an image to the model's limit"
        else:
            failed.append((turn, image))
    yield from take_out(draft, failed, Reason.TOO_LARGE)


def _make_way(draft: Draft, side: MaxSide) -> Changes:
    """Leave so few images that this limit does not hold, if old ones from tools can do it."""
    images, reply = draft.find("image"), last_reply(draft)
    old = [(turn, image) for turn, image in images if image.in_result and image.message < reply]
    surplus = _surplus(draft, Most(side.spares, Counted.IMAGES), old)
    if surplus and any(pictures.longest_side(image.body) > side.limit for _, image in images):
        yield from take_out(draft, surplus, Reason.TOO_MANY)


class Counted(Enum):
    IMAGES = auto()
    DOCUMENTS = auto()
    IMAGES_AND_DOCUMENTS = auto()
    PAGES = auto()
    IMAGES_AND_PAGES = auto()
    BYTES = auto()  # in base64


@dataclass(frozen=True)
class Most:
    limit: int
    counted: Counted
    hidden_pages: int = 1  # assumed for a PDF whose pages cannot be counted

    @property
    def reason(self) -> Reason:
        return Reason.NO_ROOM if self.counted is Counted.BYTES else Reason.TOO_MANY

    def weigh(self, block: Block) -> int:
        if self.counted is Counted.BYTES:
            return size_of(block.body) * 4 // 3
        if block.kind not in ("image", "document"):
            return 0
        if block.kind == "image":
            return self.counted not in (Counted.DOCUMENTS, Counted.PAGES)
        if self.counted in (Counted.PAGES, Counted.IMAGES_AND_PAGES):
            is_pdf = block.body.get("format") == "pdf"
            return (_pages(block) or self.hidden_pages) if is_pdf else 0
        return self.counted is not Counted.IMAGES


def _pages(document: Block) -> int:
    return len(_PAGE.findall(bytes_of(document.body) or b""))


def _at_most(counted: Counted) -> Reading:
    def answers(rejection: Rejection) -> Iterator[Answer]:
        *counts, limit = rejection.numbers
        found = [block for _, block in rejection.sent.find("image", "document")]
        most = Most(limit, counted)
        # Unless the error confirms how Bedrock counts, other conversations find out for themselves.
        is_sure = counted is Counted.IMAGES or (
            counted is Counted.IMAGES_AND_DOCUMENTS and sum(counts) == len(found)
        )
        yield Answer((most,), Scope.MODEL if is_sure else Scope.CONVERSATION)
        hidden = [b for b in found if b.body.get("format") == "pdf" and not _pages(b)]
        if hidden and counted in (Counted.PAGES, Counted.IMAGES_AND_PAGES):
            unseen = max(sum(counts), limit + 1) - sum(map(most.weigh, found)) + len(hidden)
            guess = max(-(-unseen // len(hidden)), 1)
            for doubling in range(limit.bit_length()):
                yield Answer((Most(limit, counted, guess << doubling),), Scope.CONVERSATION)

    return answers


def fewer_bytes(rejection: Rejection, limit: int = LARGEST_BODY) -> Iterator[Answer]:
    """Some models take far less than the API does, so the room for attachments is halved."""
    sent = rejection.sent
    total = sum(Most(0, Counted.BYTES).weigh(block) for _, block in sent.find(*ATTACHMENTS))
    text = sum(len(str(block.body)) for _, block in sent.find("text", "json", "toolUse"))
    room = min(limit - text, total - 1)
    for halving in range(_HALVINGS if room > 0 else 0):
        yield Answer((Most(room >> halving, Counted.BYTES),), Scope.CONVERSATION)


@Rule(
    "attachment-count",
    "on-rejection",
    assumes=None,
    errors={
        "too many images and documents: <n> + <n> > <n>": _at_most(Counted.IMAGES_AND_DOCUMENTS),
        "too many images: ... > <n>": _at_most(Counted.IMAGES),
        "Too much media: <n> document pages + <n> images > <n>": _at_most(Counted.IMAGES_AND_PAGES),
        "You can't include more than <n> documents in a request": _at_most(Counted.DOCUMENTS),
        "A maximum of <n> PDF pages may be provided": _at_most(Counted.PAGES),
        "Value at 'body' failed to satisfy constraint: Member must have length less than or equal "
        "to <n>": lambda rejection: fewer_bytes(rejection, *rejection.numbers),
        "Failed to buffer the request body: length limit exceeded": fewer_bytes,
    },
)
def attachment_count(draft: Draft, facts: Facts) -> Changes:
    """A request has too many images, documents, PDF pages or bytes.

    Text documents are sent as labelled text first. Then the oldest attachments from tools get a
    marker, several at a time, so that the prompt cache is seldom lost.
    """
    for most in sorted(facts, key=lambda m: (m.counted.value, -m.hidden_pages, m.limit)):
        yield from take_out_surplus(draft, most)


def take_out_surplus(draft: Draft, most: Most) -> Changes:
    return take_out(draft, _surplus(draft, most, draft.find(*ATTACHMENTS)), most.reason)


def _surplus(draft: Draft, most: Most, candidates: list[Found]) -> list[Found]:
    """Those of the candidates that must go to meet the limit. None if that would not be enough."""
    weights = {block: most.weigh(block) for _, block in draft.find(*ATTACHMENTS)}
    excess = sum(weights.values()) - most.limit
    if excess <= 0:
        return []
    # Each change to the history costs the prompt cache, so old ones go in batches. Under a limit
    # of 20, the 21st image takes five away, and the next four take none.
    step = max(most.limit // 4, min(3, most.limit // 2 + 1))
    spare = -excess % step  # what fills the batch, beyond the excess
    reply = last_reply(draft)
    candidates = removable(draft, candidates, most.reason)
    # First those that lose nothing, and those that are over the limit on their own.
    candidates.sort(key=lambda f: (as_text(f[1], most.reason) is None, weights[f[1]] <= most.limit))
    chosen = []
    for turn, block in candidates:
        if not weights[block]:
            continue
        if excess <= 0 and (block.message > reply or weights[block] > excess + spare):
            break
        chosen.append((turn, block))
        excess -= weights[block]
    return chosen if excess <= 0 else []
