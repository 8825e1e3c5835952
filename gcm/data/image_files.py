"""Opens image files of the supported formats within a memory budget, and reports why a file is unreadable."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from gcm.errors import GcmError

# Pillow chooses a decoder by content. Some of its other decoders start external programs, such as Ghostscript.
SUFFIXES_BY_FORMAT = {
    "PNG": (".png",),
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "WEBP": (".webp",),
    "TIFF": (".tif", ".tiff"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "HEIF": (".heic", ".heif"),
    "AVIF": (".avif",),
    "PPM": (".pbm", ".pgm", ".ppm", ".pnm"),
}
IMAGE_SUFFIXES = tuple(suffix for suffixes in SUFFIXES_BY_FORMAT.values() for suffix in suffixes)
MAX_PIXELS = 100_000_000  # For one image, and for all images that this process decodes at the same time.
# glibc returns freed blocks of over 32 MiB to the system. Smaller ones stay in the heap of each decoding thread.
ALLOCATION_BLOCK_BYTES = 64 * 2**20

ImageFile = str | Path | BinaryIO


def has_image_suffix(path: str | Path) -> bool:
    return str(path).lower().endswith(IMAGE_SUFFIXES)


def get_source_name(source: object) -> str:
    """Returns the name by which messages refer to an image."""
    return str(source if isinstance(source, str | Path) else getattr(source, "name", "The image"))


@contextmanager
def open_image_file(source: Image.Image | ImageFile) -> Iterator[Image.Image]:
    """Yields the undecoded image, and converts the errors of decoding it in the block to `GcmError`."""
    name = get_source_name(source)
    _configure_pillow()
    try:
        if isinstance(source, Image.Image):
            yield source
            return
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(source, formats=tuple(SUFFIXES_BY_FORMAT)) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (GcmError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise GcmError(f"{name} has over {MAX_PIXELS // 10**6} megapixels; save a smaller copy.") from error
    except FileNotFoundError as error:
        raise GcmError(f"{name} does not exist.") from error
    except Image.UnidentifiedImageError as error:
        cause = "empty" if _is_empty(source) else "not an image in a supported format"
        raise GcmError(f"{name} is {cause}.") from error
    except Exception as error:  # Pillow's parsers raise many exception types on damaged input.
        if isinstance(error, OSError) and error.filename:
            raise GcmError(f"{name} cannot be opened: {error.strerror}.") from error
        raise GcmError(f"{name} is damaged or truncated.") from error


class _PixelBudget:
    """A counting semaphore over the pixels that are being decoded."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._reserved_count = 0

    @contextmanager
    def reserve(self, image: Image.Image) -> Iterator[None]:
        """Blocks until `image` fits in `MAX_PIXELS` together with the images of other threads."""
        pixel_count = min(image.width * image.height, MAX_PIXELS)
        with self._condition:
            self._condition.wait_for(lambda: self._reserved_count + pixel_count <= MAX_PIXELS)
            self._reserved_count += pixel_count
        try:
            yield
        finally:
            with self._condition:
                self._reserved_count -= pixel_count
                self._condition.notify_all()


PIXEL_BUDGET = _PixelBudget()


@cache
def _configure_pillow() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.core.set_block_size(ALLOCATION_BLOCK_BYTES)  # type: ignore[attr-defined]


def _is_empty(file: object) -> bool:
    if isinstance(file, str | Path):
        return Path(file).stat().st_size == 0
    return isinstance(file, io.IOBase) and file.seek(0, io.SEEK_END) == 0
