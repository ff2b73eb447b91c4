"""Exporting a colour image to Arrow keeps the image.

Symptom: a pipeline that hands images to an Arrow library grows by every image.
Cause: an image of several bands is exported as a parent array and a child. Both take a reference to
the pixels, and only the child gives its own back.
Fix: python-pillow/Pillow#8954.
"""

from PIL import Image


def step() -> None:
    # What pyarrow.array(image) calls. The capsules release the export when they are dropped.
    Image.new("RGB", (32, 32), "teal").__arrow_c_array__()
