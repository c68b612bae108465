"""Measures, checks and shrinks images, with Pillow if it is installed."""

from collections.abc import Iterator
from io import BytesIO
from math import sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._request.files import IMAGE_FORMATS, bytes_of, file_type
from ..._shared import CANCELLED, Recent
from ..._switch import CLEARERS, warn_once

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 85_000_000  # 340 MB when decoded
CACHE_BYTES = 64 * 2**20

_RESIZES = 8
_PNG_BIT_DEPTH = slice(24, 25)


class Cancelled(BaseException):
    """Nobody waits for the result any more. It is no fault in an image, so nothing catches it."""


class Picture(NamedTuple):
    format: str
    data: bytes
    old_size: tuple[int, int]
    size: tuple[int, int]


_FAILED = Picture("", b"", (0, 0), (0, 0))
# A history is sent again on every turn, and shrinking an image can take a second.
_made: Recent[object, Picture] = Recent(CACHE_BYTES, lambda picture: len(picture.data) + 1000)
CLEARERS.append(_made.clear)


def longest_side(image: Any) -> int:
    """From the header. Zero if that cannot be read."""
    try:
        return max(_opened(bytes_of(image) or b"").size)
    except Exception:  # Pillow raises many kinds for a bad file
        return 0


def is_broken(image: Any) -> bool:
    """Whether an image that holds bytes fails the checks that can be made here."""
    if (data := bytes_of(image)) is None:
        return False
    try:
        _decoded(data).close()
        _opened(data).verify()
    except ImportError:
        return file_type(data) not in IMAGE_FORMATS
    except Exception:
        return True
    return False


def shrunk(image: Any, max_bytes: int, max_side: int | None) -> Picture | None:
    """The image within these limits. The same input gives the same bytes."""
    given = image["source"]["bytes"]
    digest = hash(bytes(given) if isinstance(given, bytearray) else given)
    key = (digest, len(given), max_bytes, max_side)
    if (picture := _made.get(key)) is None:
        try:
            picture = _shrunk(bytes_of(image) or b"", max_bytes, max_side)
        except Exception:
            picture = _FAILED
    _made.put(key, picture)
    return picture if picture.data else None


def _opened(data: bytes) -> "Image":
    """Reads only the header, and with no decoder but the one that the first bytes name."""
    try:
        from PIL import GifImagePlugin, JpegImagePlugin, PngImagePlugin, WebPImagePlugin
    except ImportError:
        warn_once(
            "images cannot be measured or shrunk, because Pillow is missing. Install "
            'bedrock_guard with its "images" extra, or run: pip install pillow'
        )
        raise
    readers: dict[str | None, Any] = {
        "png": PngImagePlugin.PngImageFile,
        "jpeg": JpegImagePlugin.JpegImageFile,
        "gif": GifImagePlugin.GifImageFile,
        "webp": WebPImagePlugin.WebPImageFile,
    }
    picture: Image = readers[file_type(data)](BytesIO(data))
    return picture


def _stop_if_cancelled() -> None:
    if (is_cancelled := CANCELLED.get()) and is_cancelled.is_set():
        raise Cancelled


def _decoded(data: bytes) -> "Image":
    _stop_if_cancelled()
    picture = _opened(data)
    if picture.width * picture.height > MAX_PIXELS:
        raise ValueError("too many pixels")
    picture.load()
    return picture


def _shrunk(data: bytes, max_bytes: int, max_side: int | None) -> Picture:
    own_format = str(file_type(data))
    if own_format == "png" and data[_PNG_BIT_DEPTH] > b"\x08":
        return _FAILED  # such as a scan, whose detail is in the bits that Pillow would drop
    original = _upright(_decoded(data))
    from PIL.Image import Resampling

    longest = max(original.size)
    factor = min(1, (max_side or longest) / longest)
    for _ in range(_RESIZES):
        size = max(1, round(original.width * factor)), max(1, round(original.height * factor))
        tried = []
        for format, encoded in _encodings(original.resize(size, Resampling.LANCZOS), own_format):
            tried.append(Picture(format, encoded, original.size, size))
            if len(encoded) <= min(max_bytes, len(data)):
                break
        smallest = min(tried, key=lambda picture: len(picture.data))
        if len(smallest.data) <= max_bytes:
            return smallest
        factor *= 0.97 * sqrt(max_bytes / len(smallest.data))
    return _FAILED


def _upright(picture: "Image") -> "Image":
    """Turned as its EXIF says, and in a mode that can be resampled and saved."""
    from PIL import ImageOps

    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode == "CMYK":
        picture.info.pop("icc_profile", None)
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        if picture.getchannel("A").getextrema() != (255, 255):
            return picture
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def _encodings(picture: "Image", own_format: str) -> Iterator[tuple[str, bytes]]:
    """The most faithful first."""
    from PIL.Image import Quantize

    def saved(version: "Image", format: str, quality: int = 90) -> tuple[str, bytes]:
        _stop_if_cancelled()
        file = BytesIO()
        version.save(file, format, quality=quality, icc_profile=picture.info.get("icc_profile"))
        return format, file.getvalue()

    lossy = "webp" if picture.mode == "RGBA" else "jpeg"
    yield saved(picture, own_format)
    if lossy != own_format:
        yield saved(picture, lossy)
    yield saved(picture, lossy, quality=75)
    # Resampling blurs a screenshot's few colours into many, and a palette takes them back.
    yield saved(picture.quantize(256, Quantize.FASTOCTREE), "png")
    yield saved(picture, lossy, quality=50)
