"""Tiny real packages, built by the tests."""

import base64
import hashlib
import io
import tarfile
import zipfile

CLEAN = "def work():\n    return bytes(2000)\n"
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def leaking(size=2000):
    return f"kept = []\n\ndef work():\n    kept.append(b'x' * size)\n\nsize = {size}\n"


def wheel(name, version, code=CLEAN, requires=(), tag="py3-none-any", requires_python=None, module=None, fields=()):
    """The file name and bytes of a wheel that holds one module."""
    stem = name.replace("-", "_")
    info = f"{stem}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
    metadata += [f"Requires-Python: {requires_python}\n"] if requires_python else []
    metadata += [f"Requires-Dist: {requirement}\n" for requirement in requires]
    metadata += [f"{field}\n" for field in fields]
    files = {
        f"{module or stem}.py": code,
        f"{info}/METADATA": "".join(metadata),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = ""
    for path, text in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()
        record += f"{path},sha256={digest},{len(text.encode())}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"{stem}-{version}-{tag}.whl", content.getvalue()


def backend(file_name, content):
    """The files of a project whose build gives this wheel, and needs nothing."""
    code = f"""
def build_wheel(folder, *settings, **more):
    with open(folder + "/{file_name}", "wb") as wheel:
        wheel.write({content!r})
    return {file_name!r}

build_editable = build_wheel
"""
    return {"backend.py": code, "pyproject.toml": PYPROJECT}


def source_archive(name, version, files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"{name}-{version}/{path}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return f"{name}-{version}.tar.gz", content.getvalue()
