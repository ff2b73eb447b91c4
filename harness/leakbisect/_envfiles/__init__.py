"""Read what an environment holds from the files and folders that people describe one with."""

from .detect import read_listing
from .listing import Listing, LocalPackage
from .script import read_script_metadata
from .text import read_text

__all__ = ["Listing", "LocalPackage", "read_listing", "read_script_metadata", "read_text"]
