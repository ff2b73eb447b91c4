"""Empty wheels, to take the place of a package that an installer must not fetch."""

import io
import zipfile


def wheel_name(project: str, version: object) -> str:
    return f"{project.replace('-', '_')}-{version}-py3-none-any.whl"


def empty_wheel(file_name: str) -> bytes:
    name, version = file_name.split("-")[:2]
    folder, content = f"{name}-{version}.dist-info", io.BytesIO()
    with zipfile.ZipFile(content, "w") as wheel:
        wheel.writestr(f"{folder}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{folder}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{folder}/RECORD", "".join(f"{folder}/{n},,\n" for n in ("METADATA", "WHEEL", "RECORD")))
    return content.getvalue()
