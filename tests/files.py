"""Real images and documents, small enough to send to a live model."""

import functools
import io
import random
import struct
import zipfile
import zlib

from PIL import Image


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@functools.cache
def picture(format="png", width=32, height=32, seed=0, mode="RGB"):
    """Noise, which does not compress."""
    data = random.Random(seed).randbytes(width * height * len(mode))
    return saved(Image.frombytes(mode, (width, height), data), format)


def png_claiming(width, height):
    """A well-formed black PNG that takes a thousandth of its decoded size."""
    packer, row = zlib.compressobj(9), bytes(1 + (width + 7) // 8)
    rows = b"".join(packer.compress(row) for _ in range(height)) + packer.flush()
    header = struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@functools.cache
def pdf(pages=1):
    page = Image.new("1", (32, 32), 1)
    dates = {"creationDate": None, "modDate": None}
    return saved(page, "pdf", save_all=True, append_images=[page] * (pages - 1), **dates)


def office_file(folder):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in ("[Content_Types].xml", f"{folder}/main.xml"):
            archive.writestr(zipfile.ZipInfo(name), "<x/>")
    return file.getvalue()
