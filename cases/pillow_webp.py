"""Loading a WebP image leaks its pixels.

Symptom: a loader of WebP files grows by four bytes per pixel of every image.
Cause: the decoder returns each frame's bytes with one reference too many.
Fix: python-pillow/Pillow#2974.
"""

import io

from PIL import Image

encoded = io.BytesIO()
Image.new("RGB", (32, 32), "teal").save(encoded, "WEBP")


def step() -> None:
    Image.open(io.BytesIO(encoded.getvalue())).load()
