"""Loading a truncated PNG leaks the decoder's buffers.

Symptom: a loader that tolerates damaged images grows with each one.
Cause: the decoder frees zlib's state and its row buffer only at the end of the image or after an error.
Fix: it gets a clean-up function, which also runs when the data ends early (python-pillow/Pillow#2541).
"""

import io
import os

from PIL import Image, ImageFile

ImageFile.LOAD_TRUNCATED_IMAGES = True

encoded = io.BytesIO()
Image.frombytes("L", (64, 64), os.urandom(64 * 64)).save(encoded, "PNG")
truncated = encoded.getvalue()[:2000]


def step() -> None:
    Image.open(io.BytesIO(truncated)).load()
