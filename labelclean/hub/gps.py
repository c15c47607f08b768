"""Whether an image file tells where it was taken."""

from PIL import ExifTags

from labelclean import images

COORDINATES = {ExifTags.GPS.GPSLatitude, ExifTags.GPS.GPSLongitude, ExifTags.GPS.GPSDestLatitude}
XMP_COORDINATES = (b"GPSLatitude", b"GpsLatitude")  # the second is drones'


def has_gps(data: bytes) -> bool:
    """Look in EXIF and XMP. Many cameras write a GPS block with no position in it, which does not count."""
    if any(tag in data for tag in XMP_COORDINATES):
        return True
    try:
        image = images.open_header(data)
        if image.format == "PNG" and not any(chunk in data for chunk in (b"eXIf", b"iTXt", b"Raw profile type")):
            return False  # Pillow would decode every pixel to look for tags behind them
        in_exif = COORDINATES & image.getexif().get_ifd(ExifTags.IFD.GPSInfo).keys()
        return bool(in_exif) or any(tag in image.info.get("xmp", b"") for tag in XMP_COORDINATES)
    except Exception:  # Pillow raises many types on damaged tags
        return False
