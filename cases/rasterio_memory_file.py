"""A closed MemoryFile is not wholly freed.

Symptom: a tile server that holds each GeoTIFF in memory grows with every tile.
Cause: each MemoryFile gets a folder in GDAL's in-memory file system, and closing it removes the wrong path.
Fix: a first fix deleted the dataset and left its folder. A second removes the folder and all that is in it.
"""

import numpy as np
from rasterio.io import MemoryFile
from rasterio.transform import from_origin

profile = {"driver": "GTiff", "count": 1, "height": 64, "width": 64, "dtype": "uint8"}
with MemoryFile() as original:
    with original.open(transform=from_origin(10, 50, 2, 2), **profile) as dataset:
        dataset.write(np.ones((1, 64, 64), dtype="uint8"))
    geotiff = original.read()


def step() -> None:
    tile = MemoryFile()
    tile.write(geotiff)
    tile.close()
