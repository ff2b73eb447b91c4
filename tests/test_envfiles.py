import json
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from leakbisect._envfiles import Listing, LocalPackage, read_listing, read_script_metadata, read_text
from leakbisect._envfiles.text import MAX_BYTES
from leakbisect._errors import InputError

HOST = "https://example.invalid"
COMMIT = "a" * 40


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name: str, text: str = "") -> Path:
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def read(text: str, name: str = "r.txt") -> Listing:
    return read_listing(write(name, text))


def installed(listing: Listing, python: str, platform: str = "linux") -> list[str]:
    target = {"python_version": python, "python_full_version": f"{python}.1", "sys_platform": platform}
    return sorted(
        f"{need.name}{need.specifier}"
        for need in map(Requirement, listing.requirements)
        if need.marker is None or need.marker.evaluate(target)
    )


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


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("  NumPy == 1.16.0  # why", "numpy==1.16.0"),
        ("a==1 \\\n  --hash=sha256:00 \\\n  --hash sha256:11\n  # via b", "a==1"),
        ("# a comment \\\na==1", "a==1"),
        ("A_b[x]>=1;python_version<'3.8' --hash=sha256:00", 'a-b[x]>=1; python_version < "3.8"'),
        (f"a @ {HOST}/a.zip ; os_name == 'nt'", f'a @ {HOST}/a.zip ; os_name == "nt"'),
        (f"{HOST}/a_b-1-py3-none-any.whl", f"a-b @ {HOST}/a_b-1-py3-none-any.whl"),
        (f"-e git+{HOST}/r.git@v1#egg=a[x]&subdirectory=s", f"a[x] @ git+{HOST}/r.git@v1#subdirectory=s"),
        ("-e git+git@example.invalid:o/r.git@v1#egg=a", "a @ git+ssh://git@example.invalid/o/r.git@v1"),
        (f"git+{HOST}/o/repo.git@fix/it", f"repo @ git+{HOST}/o/repo.git@fix/it"),
        ("six @ file:///build/six_1620240208055/work", "six"),
        ("six @ file:///build/work/dist/six-1.16.0-py3-none-any.whl#sha256=00", "six==1.16.0"),
    ],
)
def test_requirement_lines(line, expected):
    assert read(line).requirements == (expected,)


def test_notes_name_the_line():
    listing = read("a\n--pre\npkg_resources==0.0.0\nsix @ file:///build/six_1/work\n")
    assert listing.requirements == ("a", "six")
    assert listing.notes[0] == "r.txt:2: `--pre`: --pre is ignored."
    assert [note[:7] for note in listing.notes[1:]] == ["r.txt:3", "r.txt:4"]


def test_includes_and_index_options(tmp_path, monkeypatch):
    monkeypatch.setenv("INDEX", HOST)
    write("sub dir/base.txt", "b==2\n-c ../c.txt\n-f wheels\n--no-index\n")
    write("c.txt", "c<3\n")
    listing = read('-i ${INDEX}/simple\n-r "sub dir\\base.txt"\n--requirement="sub dir/base.txt"\na==1')
    assert (listing.requirements, listing.constraints) == (("b==2", "a==1"), ("c<3",))
    assert listing.index_options == (
        ("index-url", f"{HOST}/simple"),
        ("find-links", str(tmp_path / "sub dir/wheels")),
        ("no-index", ""),
    )


def test_local_packages(tmp_path):
    write("setup.py")
    write("my lib/pyproject.toml")
    wheel = write("W_x-1-py3-none-any.whl").absolute()
    lines = ["-e .[b,a]", f"lib @ {(tmp_path / 'my lib').as_uri()}", wheel.name, "./gone; os_name == 'java'"]
    assert read("\n".join(lines), "requirements/dev.txt").local == (
        LocalPackage(tmp_path, True, None, ("a", "b")),
        LocalPackage(tmp_path / "my lib", False, "lib"),
        LocalPackage(wheel, False, "w-x"),
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("numpy=1.16", "not a requirement"),
        ("-r r.txt", "circle"),
        ("-r gone.txt", "no such file"),
        (f"-r {HOST}/r.txt", "Download it"),
        ("-e ./gone", "does not exist"),
        ("a @ file:///gone/a", "does not exist"),
        ("a --target=elsewhere", "not an option"),
        ("-f --no-index", "needs a value"),
        ("--no-binary :all:", "how a package is built"),
        (f"{HOST}/archive/main.zip", "NAME @ URL"),
        ("a==${LEAKBISECT_UNSET}", "is not set"),
        ("Package    Version", "--format=freeze"),
    ],
)
def test_bad_lines_are_named(line, cause):
    with pytest.raises(InputError, match=rf"^r\.txt:2: .*{cause}"):
        read(f"ok==1\n{line}\n")


@pytest.mark.parametrize(
    "url",
    [
        "https://me:hunter2@example.invalid/a",
        "https://me:hunter2/x@example.invalid/a",
        "https://example.invalid/a?token=hunter2",
        "https://example.invalid/t/hunter2/a",
    ],
)
def test_credentials_are_not_shown(url):
    with pytest.raises(InputError) as caught:
        read(f"-r {url}")
    (note,) = read(f"-e git+{url}#egg=a").notes
    assert "hunter2" not in f"{caught.value}{note}"
    assert "example.invalid" in note


INDEX = f'source = {{ registry = "{HOST}/simple" }}'
UV_LOCK = f"""version = 1
requires-python = ">=3.9"
resolution-markers = ["python_full_version >= '3.10'", "python_full_version < '3.10'"]

[[package]]
name = "app"
version = "1"
source = {{ editable = "." }}
dependencies = [
    {{ name = "cli", version = "1", {INDEX}, marker = "python_full_version < '3.10'" }},
    {{ name = "cli", version = "2", {INDEX}, marker = "python_full_version >= '3.10'" }},
    {{ name = "tool" }},
]
[package.optional-dependencies]
plots = [{{ name = "plot" }}]

[[package]]
name = "cli"
version = "1"
{INDEX}
resolution-markers = ["python_full_version < '3.10'"]
dependencies = [{{ name = "colorama", marker = "sys_platform == 'win32'" }}]

[[package]]
name = "cli"
version = "2"
{INDEX}
resolution-markers = ["python_full_version >= '3.10'"]

[[package]]
name = "colorama"
version = "0.4"
{INDEX}

[[package]]
name = "plot"
version = "3"
{INDEX}

[[package]]
name = "tool"
version = "1"
source = {{ git = "{HOST}/tool?branch=main#{COMMIT}" }}
"""


def test_uv_lock(tmp_path):
    write("pyproject.toml")
    listing = read(UV_LOCK, "uv.lock")
    assert listing.python == ">=3.9"
    assert installed(listing, "3.9") == ["cli==1", "tool"]
    assert installed(listing, "3.9", "win32") == ["cli==1", "colorama==0.4", "tool"]
    assert installed(listing, "3.12", "win32") == ["cli==2", "tool"]
    assert f"tool @ git+{HOST}/tool@{COMMIT}" in listing.requirements
    assert listing.local == (LocalPackage(tmp_path, True, "app"),)
    assert "left out: plots" in listing.notes[0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pyproject.toml", "uv.lock"]


def test_uv_lock_away_from_its_project():
    listing = read(UV_LOCK, "good.lock")
    assert (installed(listing, "3.12"), listing.local) == (["cli==2", "tool"], ())
    assert listing.notes[0].startswith("good.lock:6: `app`: left out")


def test_uv_workspace_without_a_root_project(tmp_path):
    write("libs/app/pyproject.toml")
    text = UV_LOCK.replace('editable = "."', 'editable = "libs/app"')
    listing = read(text.replace("[[package]]", '[manifest]\nmembers = ["app"]\n[[package]]', 1), "uv.lock")
    assert installed(listing, "3.12") == ["cli==2", "tool"]
    assert listing.local == (LocalPackage(tmp_path / "libs/app", True, "app"),)


def pylock_entry(name: str, version: str, marker: str) -> str:
    wheel = f'{{ url = "{HOST}/{name}-{version}-py3-none-any.whl", hashes = {{ sha256 = "00" }} }}'
    return f'[[packages]]\nname = "{name}"\nmarker = "{marker}"\nwheels = [{wheel}]\n'


PYLOCK = (
    'lock-version = "1.0"\ncreated-by = "test"\nrequires-python = ">=3.9"\ndefault-groups = ["main"]\n'
    + pylock_entry("a", "1", "python_version < '3.10' and 'main' in dependency_groups")
    + pylock_entry("a", "2", "python_version >= '3.10'")
    + pylock_entry("b", "1", "'plots' in extras or (sys_platform == 'win32' or os_name == 'java')")
    + pylock_entry("c", "1", "'docs' in dependency_groups")
    + '[[packages]]\nname = "app"\ndirectory = { path = ".", editable = true }\n'
)


def test_pylock(tmp_path):
    listing = read(PYLOCK, "pylock.dev.toml")
    assert installed(listing, "3.9") == ["a==1"]
    assert installed(listing, "3.12", "win32") == ["a==2", "b==1"]
    assert (listing.python, listing.local) == (">=3.9", (LocalPackage(tmp_path, True, "app"),))
    assert listing.notes[0].startswith("pylock.dev.toml:18: `c`: left out")


POETRY_1 = """[[package]]
name = "Cli"
version = "8"
[package.dependencies]
colorama = {version = "*", markers = "sys_platform == 'win32'"}
num = [{version = ">=1", markers = "python_version < '3.9'"}, {version = "^2.0", python = ">=3.9"}]
socks = {version = "*", optional = true, markers = "extra == 'socks'"}
[[package]]
name = "colorama"
version = "0.4"
dependencies = {console = "*"}
[[package]]
name = "console"
version = "1"
dependencies = {colorama = "*"}
[[package]]
name = "num"
version = "1.5"
python-versions = ">=3.7"
[[package]]
name = "num"
version = "2.1"
python-versions = ">=3.9"
[[package]]
name = "socks"
version = "1"
[metadata]
lock-version = "2.0"
python-versions = "^3.7"
content-hash = "00"
"""


def test_poetry_1_markers_follow_the_graph():
    listing = read(POETRY_1, "old.lock")
    assert set(str(listing.python).split(",")) == {">=3.7", "<4"}
    assert installed(listing, "3.8") == ["cli==8", "num==1.5", "socks==1"]
    assert installed(listing, "3.12", "win32") == [
        "cli==8",
        "colorama==0.4",
        "console==1",
        "num==2.1",
        "socks==1",
    ]


def test_poetry_1_direct_dependencies():
    write("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3.7"\nColorama = "*"\nnum = "*"\n')
    listing = read(POETRY_1, "poetry.lock")
    assert installed(listing, "3.12") == ["cli==8", "colorama==0.4", "console==1", "num==2.1", "socks==1"]
    assert "num==1.5" in installed(listing, "3.8")


def test_poetry_2():
    text = f"""package = [
{{name = "a", version = "1", groups = ["main", "dev"], markers = {{main = "sys_platform == 'win32'"}}}},
{{name = "b", version = "1", groups = ["main"], markers = "sys_platform == 'win32'"}},
{{name = "c", version = "1", groups = ["main"], optional = true, markers = "extra == 'x'"}},
{{name = "d", groups = ["dev"], source = {{type = "git", url = "{HOST}/d", resolved_reference = "abc"}}}},
]
[metadata]
content-hash = "00"
"""
    listing = read(text, "poetry.lock")
    assert listing.requirements == ("a==1", 'b==1; sys_platform == "win32"', f"d @ git+{HOST}/d@abc")
    assert "`c`: left out" in listing.notes[0]


CONDA = """name: work
channels:
  - conda-forge
dependencies:
  - _libgcc_mutex=0.1=main
  - Python=3.10
  - numpy=1.21.0=py310h0_0
  - blas=*=*mkl*
  - pandas >=1,<2  # why
  - pip:
    - Gym==0.21.0
"""


def test_conda_forge_builds_are_kept():
    assert read(CONDA, "environment.yml") == Listing(
        python="3.10",
        requirements=("gym==0.21.0",),
        conda=("_libgcc_mutex ==0.1 main", "numpy ==1.21.0 py310h0_0", "blas * *mkl*", "pandas >=1,<2"),
    )


def test_other_channels_lose_their_builds():
    listing = read(CONDA.replace("conda-forge", "defaults"), "export.txt")
    assert listing.conda == ("numpy ==1.21.0", "blas * *mkl*", "pandas >=1,<2")
    assert [note.split(": ")[0] for note in listing.notes] == ["export.txt:3", "export.txt:7", "export.txt:5"]


@pytest.mark.parametrize(
    ("spec", "python"),
    [
        ("python=3.7.16=h0_0_cpython", "3.7.16"),
        ("python 3.7.*", "3.7"),
        ("python>=3.8", ">=3.8"),
        ("python", None),
    ],
)
def test_conda_python(spec, python):
    assert read(f"dependencies:\n- {spec}\n", "e.yml") == Listing(python=python)


@pytest.mark.skipif(sys.platform == "win32", reason="the selector matches there")
def test_conda_selector():
    assert read("dependencies:\n- a  # [win]\n- b  # [not win]\n", "e.yml").conda == ("b",)


def test_conda_lists():
    export = read("# $ conda create --name <env> --file <this file>\na=1=h0\nb=2=pypi_0\n")
    assert (export.conda, export.requirements) == (("a ==1",), ("b==2",))
    explicit = read(f"@EXPLICIT\n{HOST}/conda-forge/linux-64/a-b-1.0-h0_1.conda#00\n")
    assert explicit.conda == ("a-b ==1.0 h0_1",)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("e.yml", "dependencies:\n- --offline\n", "e.yml:2: .*not a conda package"),
        ("e.yml", "dependencies:\n- python: 3.10\n", "e.yml:2: .*name=1.0"),
        ("e.yml", "dependencies:\n- a\n\t- b\n", "e.yml:3: not valid YAML"),
        ("e.yml", "", "no `dependencies:`"),
        ("uv.lock", "[[package]\n", "not valid TOML"),
        ("uv.lock", UV_LOCK.replace("version = 1\n", "version = 99\n"), "uv cannot read"),
        ("poetry.lock", "[[package]]\n", "not a complete lock"),
        ("pylock.toml", 'lock-version = "1.0"\n', "created-by"),
        ("Pipfile.lock", "{}", "pipenv requirements"),
    ],
)
def test_bad_files(name, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, name)


def install(name: str, version: str, **origin: object) -> str:
    folder = f"lib/python3.10/site-packages/{name}-{version}.dist-info"
    write(f"env/{folder}/METADATA", f"Name: {name}\nVersion: {version}\n\nName: not this\n")
    if origin:
        write(f"env/{folder}/direct_url.json", json.dumps(origin))
    return f"{folder}/METADATA"


def test_venv(tmp_path):
    write("env/pyvenv.cfg", "version_info = 3.10.4.final.0\n")
    write("env/bin/python")
    write("env/lib/python3.10/site-packages/old.egg-info", "Name: old\nVersion: 0.1\n")
    write("env/lib/python3.10/site-packages/dev.egg-link", f"{tmp_path / 'dev/src'}\n../")
    write("dev/src/dev.py")
    install("A_b", "1.0")
    install("app", "1", url=tmp_path.as_uri(), dir_info={"editable": True})
    install("gone", "1", url=(tmp_path / "gone").as_uri(), dir_info={})
    install("tool", "1", url=f"{HOST}/t", vcs_info={"vcs": "git", "commit_id": "abc"})
    listing = read_listing(Path("env"))
    assert (listing.python, listing.interpreter) == ("3.10.4", tmp_path / "env/bin/python")
    assert listing.requirements == ("a-b==1.0", "old==0.1", f"tool @ git+{HOST}/t@abc")
    assert listing.local == (LocalPackage(tmp_path, True, "app"), LocalPackage(tmp_path / "dev", True, "dev"))
    assert "gone is left out" in listing.notes[0]


def test_conda_prefix_tells_conda_from_pip():
    install("gym", "0.21")
    for name, version, files in [("python", "3.10.4", []), ("pytorch", "2.0", [install("torch", "2.0")])]:
        record = {"name": name, "version": version, "build": "h0", "channel": "conda-forge", "files": files}
        write(f"env/conda-meta/{name}.json", json.dumps(record))
    assert read_listing(Path("env")) == Listing("3.10.4", ("gym==0.21",), conda=("pytorch ==2.0 h0",))


def test_other_folders_are_refused(tmp_path):
    with pytest.raises(InputError, match="is not an environment"):
        read_listing(tmp_path)


def test_script_metadata():
    source = '# /// script\r\n# requires-python = "==3.7.*"\r\n#\r\n# dependencies = ["NumPy<2"]\r\n# ///\r\n'
    assert read_script_metadata(source, "s.py") == Listing("3.7", ("numpy<2",))
    assert read_script_metadata("print()\n", "s.py") is None


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('# dependencies = ["--pre"]\n# ///', "s.py:2: .*not a requirement"),
        (f'# dependencies = ["a @ {HOST}/a\\n--pre"]\n# ///', "control character|not a requirement"),
        ("# requires-python = 3.10\n# ///", "s.py:2: .*quotation marks"),
        ("# dependencies = oops\n# ///", "line 2"),
        ("import os", "not closed"),
    ],
)
def test_bad_script_metadata(body, cause):
    with pytest.raises(InputError, match=cause):
        read_script_metadata(f"# /// script\n{body}\n", "s.py")


def test_empty_export_gets_a_note():
    assert read("") == Listing(notes=("r.txt: is empty. If it is an export, that export failed.",))


def test_conda_file_pasted_from_a_web_page():
    assert read("dependencies:\xa0\n\xa0\xa0-\xa0python=3.10\n", "e.yml") == Listing(python="3.10")
