"""How large an image may be, and how many attachments a request may have."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from .._request.blocks import Block
from .._request.draft import Draft, Found
from .._request.files import bytes_of, size_of
from .errors import Rejection
from .helpers import pictures
from .helpers.markers import Reason, must_stay, take_out, text_of
from .rule import Answer, Changes, Facts, Finder, Scope, rule

_PAGE = re.compile(rb"/Type\s*/Page\b")


@dataclass(frozen=True)
class MaxBytes:
    limit: int


@dataclass(frozen=True)
class MaxSide:
    limit: int
    from_count: int = 0  # only in a request with this many images


@rule(
    "image-size",
    "on-rejection",
    assumes=None,
    errors={
        # Both numbers are lengths of base64.
        "image exceeds ... maximum: <n> bytes > <n> bytes": lambda rejection: [
            MaxBytes(rejection.numbers[1] // 4 * 3)
        ],
        "exceed max allowed size: <n> pixels": lambda rejection: [MaxSide(*rejection.numbers)],
        "exceed max allowed size for many-image requests: <n> pixels": lambda rejection: [
            MaxSide(rejection.numbers[0], len(rejection.sent.find("image")))
        ],
    },
)
def image_size(draft: Draft, facts: Facts) -> Changes:
    """An image has too many bytes, or too many pixels on a side.

    Every image over the limit is scaled to it, in its own format. That needs Pillow, the `images`
    extra. An image that cannot be scaled gets a marker, unless it is a new upload.
    """
    images = draft.find("image")
    max_bytes = min((f.limit for f in facts if isinstance(f, MaxBytes)), default=None)
    sides = (f.limit for f in facts if isinstance(f, MaxSide) and f.from_count <= len(images))
    max_side = min(sides, default=None)
    failed = []
    for turn, image in images:
        is_heavy = max_bytes and size_of(image.body) > max_bytes
        is_wide = max_side and pictures.longest_side(image.body) > max_side
        if not (is_heavy or is_wide):
            continue
        data = pictures.scaled(image.body, max_bytes, max_side if is_wide else None)
        if data:
            image.update(source={"bytes": data})
            yield image, "scaled an image to the model's limit"
        else:
            failed.append((turn, image))
    yield from take_out(draft, failed, Reason.TOO_LARGE)


class Counted(Enum):
    IMAGES = auto()
    DOCUMENTS = auto()
    IMAGES_AND_DOCUMENTS = auto()
    PAGES = auto()
    IMAGES_AND_PAGES = auto()


@dataclass(frozen=True)
class Most:
    limit: int
    counted: Counted
    hidden_pages: int = 1  # assumed for a PDF whose pages cannot be counted

    def weigh(self, block: Block) -> int:
        if block.kind == "image":
            return self.counted not in (Counted.DOCUMENTS, Counted.PAGES)
        if self.counted in (Counted.PAGES, Counted.IMAGES_AND_PAGES):
            is_pdf = block.body.get("format") == "pdf"
            return (_pages(block) or self.hidden_pages) if is_pdf else 0
        return self.counted is not Counted.IMAGES


def _pages(document: Block) -> int:
    return len(_PAGE.findall(bytes_of(document.body) or b""))


def _at_most(counted: Counted) -> Finder:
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


@rule(
    "attachment-count",
    "on-rejection",
    assumes=None,
    errors={
        "too many images and documents: <n> + <n> > <n>": _at_most(Counted.IMAGES_AND_DOCUMENTS),
        "too many images: ... > <n>": _at_most(Counted.IMAGES),
        "Too much media: <n> document pages + <n> images > <n>": _at_most(Counted.IMAGES_AND_PAGES),
        "You can't include more than <n> documents in a request": _at_most(Counted.DOCUMENTS),
        "A maximum of <n> PDF pages may be provided": _at_most(Counted.PAGES),
    },
)
def attachment_count(draft: Draft, facts: Facts) -> Changes:
    """A request has too many images, documents or PDF pages.

    Text documents are sent as labelled text first. Then the oldest attachments get a marker, a
    quarter of the limit at a time, so that the prompt cache is seldom lost. New uploads stay.
    """
    for most in sorted(facts, key=lambda m: (m.counted.value, -m.hidden_pages, m.limit)):
        yield from take_out(draft, _surplus(draft, most), Reason.TOO_MANY)


def _surplus(draft: Draft, most: Most) -> list[Found]:
    weights = {found: most.weigh(found[1]) for found in draft.find("image", "document")}
    excess = sum(weights.values()) - most.limit
    if excess <= 0:
        return []
    step = max(1, most.limit // 4)
    spare = -excess % step  # what goes beyond the excess, to fill a step
    new_uploads = draft.new_uploads()
    movable = [
        f for f in weights if weights[f] and not must_stay(f[1], Reason.TOO_MANY, new_uploads)
    ]
    movable.sort(key=lambda found: (text_of(found[1]) is None, weights[found] <= most.limit))
    chosen = []
    for found in movable:
        if excess <= 0 and weights[found] > excess + spare:
            break
        chosen.append(found)
        excess -= weights[found]
    return chosen if excess <= 0 else []
