"""Files in any encoding, and those that cannot be read."""

from pathlib import Path

import pytest

from leakbisect._envfiles import read_listing, read_text
from leakbisect._envfiles.text import MAX_BYTES
from leakbisect._errors import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings(encoding, newline):
    Path("r.txt").write_bytes(f"a==1{newline}# café{newline}".encode(encoding))
    assert read_text(Path("r.txt")) == "a==1\n# café\n"


def test_unreadable_files():
    with pytest.raises(InputError, match="cannot be read"):
        read_listing(Path("missing.txt"))
    Path("mixed.txt").write_bytes(b"a==1\n" + "b==2\n".encode("utf-16-le"))
    with pytest.raises(InputError, match=r"mixed\.txt:2: .*mixes encodings"):
        read_listing(Path("mixed.txt"))
    with Path("big.txt").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="32 MiB"):
        read_listing(Path("big.txt"))
