"""Read what an environment holds from the files and folders that people describe one with."""

from leakbisect._envfiles.detect import read_listing
from leakbisect._envfiles.listing import Listing, LocalPackage
from leakbisect._envfiles.script import read_script_metadata
from leakbisect._envfiles.text import read_text

__all__ = ["Listing", "LocalPackage", "read_listing", "read_script_metadata", "read_text"]
