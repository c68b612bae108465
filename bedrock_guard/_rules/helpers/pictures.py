"""Measures, checks, converts and scales images. Only decoding needs Pillow."""

import struct
from collections.abc import Callable
from functools import partial
from io import BytesIO
from math import sqrt
from typing import TYPE_CHECKING, Any
from zlib import crc32

from ..._recent import Recent
from ..._request.files import HEAD_LENGTH, IMAGE_FORMATS, bytes_of, file_type
from ..._switch import warn_once

if TYPE_CHECKING:
    from PIL.Image import Image

CONVERTIBLE = ("bmp", "tiff")
MAX_PIXELS = 85_000_000  # 340 MB when decoded, and just under Pillow's own warning
CACHE_BYTES = 64 * 2**20

_JPEG_FRAME_MARKERS = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
_ATTEMPTS = 8

# Empty bytes stand for an image that could not be made.
_made: Recent[object, bytes] = Recent(CACHE_BYTES, lambda data: len(data) + 1000)
forget = _made.clear


def longest_side(image: Any) -> int:
    """From the header. Zero if that cannot be read."""
    head = bytes_of(image, 30) or b""
    try:
        match file_type(head), head[12:16]:
            case "png", _:
                return int(max(struct.unpack_from(">II", head, 16)))
            case "gif", _:
                return int(max(struct.unpack_from("<HH", head, 6)))
            case "webp", b"VP8X":
                return 1 + max(int.from_bytes(head[at : at + 3], "little") for at in (24, 27))
            case "webp", b"VP8L":
                bits = int.from_bytes(head[21:25], "little")
                return 1 + max(bits & 0x3FFF, bits >> 14 & 0x3FFF)
            case "webp", _:
                return int(max(side & 0x3FFF for side in struct.unpack_from("<HH", head, 26)))
            case "jpeg", _:
                data, at = bytes_of(image) or b"", 2
                while data[at + 1] not in _JPEG_FRAME_MARKERS:
                    is_padding = data[at + 1] == 0xFF
                    at += 1 if is_padding else 2 + struct.unpack_from(">H", data, at + 2)[0]
                return int(max(struct.unpack_from(">HH", data, at + 5)))
    except (IndexError, struct.error):
        pass
    return 0


def is_broken(image: Any) -> bool:
    """Whether an image that holds bytes fails the checks that can be made here."""
    data = bytes_of(image)
    if data is None:
        return False
    kind = file_type(data)
    if kind not in IMAGE_FORMATS or not longest_side(image) or not _is_whole(data, kind):
        return True
    try:
        _opened(data).close()
    except ImportError:
        return False
    except Exception:  # Pillow raises many kinds for a bad file
        return True
    return False


def _is_whole(data: bytes, kind: str) -> bool:
    if kind == "webp":
        return len(data) >= 8 + int.from_bytes(data[4:8], "little")
    if kind != "png":
        return b"\xff\xd9" in data if kind == "jpeg" else b"\0;" in data[-64:]
    view, at = memoryview(data), 8
    while (end := at + 8 + int.from_bytes(view[at : at + 4], "big")) + 4 <= len(data):
        if data[at + 4 : at + 8] == b"IEND":
            return True
        if crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4], "big"):
            return False
        at = end + 4
    return False


def as_png(image: Any) -> bytes | None:
    """A BMP or TIFF of one page, without loss."""
    if file_type(bytes_of(image, HEAD_LENGTH)) not in CONVERTIBLE:
        return None
    return _cached(image, "png", _converted)


def scaled(image: Any, max_bytes: int | None, max_side: int | None) -> bytes | None:
    """The image within these limits, in its own format. The same input gives the same bytes."""
    return _cached(image, (max_bytes, max_side), partial(_scaled, max_bytes, max_side))


def _cached(image: Any, purpose: object, make: Callable[[bytes], bytes]) -> bytes | None:
    given = image["source"]["bytes"]
    key = (purpose, len(given), hash(bytes(given) if isinstance(given, bytearray) else given))
    if (made := _made.get(key)) is None:
        try:
            made = make(bytes_of(image) or b"")
        except ImportError:
            warn_once(
                "an image cannot be scaled or converted, because Pillow is missing. Install "
                'bedrock_guard with its "images" extra, or run: pip install pillow'
            )
            return None
        except Exception:  # Pillow raises many kinds for a bad file
            made = b""
    _made.put(key, made)
    return made or None


def _opened(data: bytes) -> "Image":
    from PIL import Image

    # Only the decoder that the first bytes name, so that no rare plugin ever runs.
    kind = file_type(data)
    formats = [str(kind).upper()] if kind in (*IMAGE_FORMATS, *CONVERTIBLE) else []
    picture = Image.open(BytesIO(data), formats=formats)
    if picture.width * picture.height > MAX_PIXELS:
        raise ValueError("too many pixels")
    picture.load()
    return picture


def _upright(picture: "Image") -> "Image":
    """Turned as its EXIF says, and in a mode that can be resampled and saved."""
    from PIL import ImageOps

    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith("I"):  # sixteen bits, which convert() would clip
        return picture.convert("I").point(lambda value: value / 256).convert("L")
    opaque = "L" if picture.mode in ("1", "L") else "RGB"
    mode = "RGBA" if picture.has_transparency_data else opaque
    if picture.mode == "CMYK":
        picture.info.pop("icc_profile", None)
    return picture if picture.mode == mode else picture.convert(mode)


def _saved(picture: "Image", kind: str) -> bytes:
    file = BytesIO()
    picture.save(file, kind, quality=90, icc_profile=picture.info.get("icc_profile"))
    return file.getvalue()


def _converted(data: bytes) -> bytes:
    picture = _opened(data)
    return b"" if getattr(picture, "n_frames", 1) > 1 else _saved(_upright(picture), "png")


def _scaled(max_bytes: int | None, max_side: int | None, data: bytes) -> bytes:
    picture = _upright(_opened(data))
    from PIL.Image import Resampling

    max_bytes = max_bytes or 2 * len(data) + 2**20
    factor = min(1, (max_side or max(picture.size)) / max(picture.size))
    if len(data) > max_bytes:
        factor = min(factor, 0.97 * sqrt(max_bytes / len(data)))
    for _ in range(_ATTEMPTS):
        size = (max(1, round(picture.width * factor)), max(1, round(picture.height * factor)))
        made = _saved(picture.resize(size, Resampling.LANCZOS), str(file_type(data)))
        if len(made) <= max_bytes:
            return made
        factor *= 0.95 * sqrt(max_bytes / len(made))
    return b""
