"""Writes environment files into the current folder, and reads them back."""

from pathlib import Path

from leakbisect._envfiles import Listing, read_listing

HOST = "https://example.invalid"


def write(name: str, text: str = "") -> Path:
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def read(text: str, name: str = "r.txt") -> Listing:
    return read_listing(write(name, text))
