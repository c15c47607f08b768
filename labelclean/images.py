"""From the bytes of an image file to the picture that a viewer shows."""

import io
import threading
import warnings
from contextlib import nullcontext

import numpy as np
import pillow_heif
import xxhash
from PIL import ExifTags, Image

MAX_PIXELS = 500_000_000
MAX_FILE_BYTES = 2_000_000_000  # just under what one Parquet cell holds
ONE_AT_A_TIME_PIXELS = 50_000_000  # above this, threads take turns, so that memory does not grow with the cores

# Pillow is given only these: some of its other readers start programs (EPS starts Ghostscript).
SUFFIXES_BY_FORMAT = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png", ".apng"),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
    "JPEG2000": (".jp2", ".j2k"),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif"),
}
SUFFIXES = tuple(suffix for suffixes in SUFFIXES_BY_FORMAT.values() for suffix in suffixes)
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
# Pillow warns above its limit and refuses above twice that. Its default refuses a 200-megapixel photo.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")  # damaged EXIF
_large_image = threading.Lock()


class BadImage(Exception):
    """The bytes give no picture. `reason` is the manifest's word for it: unreadable or too_large."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def digest(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def open_header(data: bytes) -> Image.Image:
    """The image with its size, format and tags, and no pixels decoded yet."""
    try:
        return Image.open(io.BytesIO(data), formats=list(SUFFIXES_BY_FORMAT))
    except Image.DecompressionBombError as error:
        raise BadImage("too_large") from error
    except Exception as error:  # Pillow's readers raise many types on damaged files
        raise BadImage("unreadable") from error


def suffix_of(data: bytes) -> str:
    """The usual file suffix for these bytes."""
    found = open_header(data).format or ""
    return SUFFIXES_BY_FORMAT.get(found, SUFFIXES_BY_FORMAT["JPEG"])[0]  # Pillow calls some JPEGs MPO


def decode(data: bytes, size: int | None = None) -> Image.Image:
    """The first frame as upright RGB. With `size` it may be reduced, while its short side stays at least that."""
    image = open_header(data)
    try:
        if size:
            image.draft(None, (size, size))
        with _large_image if image.width * image.height > ONE_AT_A_TIME_PIXELS else nullcontext():
            image.load()
            turn = _turn(image)
            image = _eight_bit(image)
            if size and (factor := min(image.size) // (2 * size)) > 1:
                image = image.reduce(factor)
            image = _on_white(image)
            return image if turn is None else image.transpose(turn)
    except MemoryError:
        raise  # the machine's fault, which must not cost the dataset an image
    except Image.DecompressionBombError as error:
        raise BadImage("too_large") from error
    except Exception as error:
        raise BadImage("unreadable") from error


def thumbnail(data: bytes, size: int) -> bytes:
    """A JPEG without metadata, whose long side is at most `size`."""
    image = decode(data, size)
    image.thumbnail((size, size))
    image = image.copy()  # a plain image: some formats' own classes need the metadata that is cleared next
    image.info.clear()
    buffer = io.BytesIO()
    # Tiny images are shown enlarged, where every artefact would show.
    image.save(buffer, "JPEG", quality=85 if max(image.size) > 128 else 98, subsampling=0)
    return buffer.getvalue()


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a picture whose tags are damaged
        return None


def _eight_bit(image: Image.Image) -> Image.Image:
    """The image in mode L, LA, RGB or RGBA."""
    if image.mode.startswith(("I", "F")):
        return _rescaled(image)
    if image.has_transparency_data:
        mode = "LA" if image.mode in ("1", "L", "LA") else "RGBA"
    else:
        mode = "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _rescaled(image: Image.Image) -> Image.Image:
    """Deep grey stretched over its own range: sensors seldom fill their 16 bits, and floats have no fixed range."""
    values = np.array(image, dtype=np.float32)
    finite = np.isfinite(values)
    low, high = float(values.min(where=finite, initial=np.inf)), float(values.max(where=finite, initial=-np.inf))
    if not low < high:  # one flat shade
        low, high = 0.0, 1.0 if image.mode == "F" else 65535.0
    np.nan_to_num(values, copy=False, nan=low, posinf=high, neginf=low)
    values -= low
    values *= 255 / (high - low)
    return Image.fromarray(values.clip(0, 255, out=values).round(out=values).astype(np.uint8))


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode in ("LA", "RGBA"):
        page = Image.new("RGB", image.size, "white")
        page.paste(image, mask=image)
        return page
    return image if image.mode == "RGB" else image.convert("RGB")
