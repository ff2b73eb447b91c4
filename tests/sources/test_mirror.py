"""Without namespaces, a workload sees the user's files as they are, and only what it writes is copied."""

import os
import subprocess
import sys

import pytest

from leakbisect._sources.launched import landlock
from leakbisect._sources.launched.relocation import Relocation
from support.machine import needs_held_calls, scratch_folder
from support.sandboxed import sandboxed, snapshot

pytestmark = needs_held_calls
FILES = {
    "data/x.csv": "1,2",
    "data/deep/er/y.csv": "3,4",
    "work/model.ckpt": "weeks of work",
    "work/log.txt": "old\n",
    "work/copied.txt": "to be copied",
    "work/moved.txt": "to be moved",
    "work/gone.txt": "",
    "work/runs/1/a": "a",
    "work/runs/2/b": "b",
    "work/old/sub/c": "c",
    "work/older/sub/d": "d",
    "work/full/e": "e",
    "work/odd \N{SNOWMAN}/f": "f",
    # More than one call lists.
    **{f"work/many/{number}" + "x" * 200 * (number > 9): "" for number in range(400)},
    "work/package/__init__.py": "VALUE = 7",
    "work/tool.sh": "#!/bin/sh\necho tool >> log.txt",
}
# Each must give what it gives in the real folder.
ACTIONS = r"""
open("../data/x.csv").read(), os.path.getsize("../data/deep/er/y.csv"), os.stat("log.txt").st_mtime
os.path.getmtime("runs/1"), os.path.exists("runs/2/b"), os.listdir("runs/2"), os.path.getmtime("runs")
sorted(os.walk("../data")), sorted(map(str, Path("..").rglob("*.csv")))
[(e.name, e.is_file(), e.is_symlink(), e.stat().st_size) for e in os.scandir("odd \N{SNOWMAN}")]
os.path.islink("model.ckpt"), os.access("tool.sh", os.X_OK), os.access("log.txt", os.X_OK), os.path.exists("broken")
os.path.samestat(os.fstat(os.open("copied.txt", os.O_RDONLY)), os.stat("copied.txt"))
mmap.mmap(os.open("model.ckpt", os.O_RDONLY), 0, prot=mmap.PROT_READ)[:]
os.stat("e", dir_fd=os.open("full", os.O_PATH)).st_size, os.fstat(os.open("copied.txt", os.O_PATH)).st_size
__import__("package").VALUE
open("log.txt", "x")
open("log.txt/below")
open("missing/new", "w")
os.rmdir("full")
os.rename("older", "full")
os.mkdir("runs")
open("loop")
(Path(__file__).resolve().parent.parent / "data/x.csv").write_text("5,6"), open("../data/x.csv").read()
open("latest", "r+").write("days "), open("model.ckpt").read()
shell("echo new >> log.txt; ./tool.sh; cat log.txt; cp copied.txt copy.txt; cat copy.txt; echo > ../data/deep/er/y.csv")
shell("sed -i s/e/E/ full/e; cat full/e; find .. -type f | sort; tar cf - older | tar tf -; du -b ../data/x.csv")
shell("rm -r runs/1; mv runs/2 runs/3; cat runs/3/b; cd older/sub && ls -R ../../runs")
shell("mkdir -p runs/3/new/er; cd runs/3/new && ls")
shell("echo quiet > null; echo loud > /dev/stdout; echo shared > /dev/shm/$$; cat /dev/shm/$$; rm /dev/shm/$$")
db.execute("insert into runs values (2)").rowcount, db.commit(), db.execute("select * from runs").fetchall()
os.rename("moved.txt", "../data/here.txt"), open("../data/here.txt").read(), os.path.exists("moved.txt")
os.unlink("gone.txt"), os.path.exists("gone.txt"), "gone.txt" in os.listdir()
shutil.rmtree("old"), os.makedirs("old/sub"), os.listdir("old/sub")
os.rename("older", "oldest"), open("oldest/sub/d").read(), os.path.exists("older")
os.link("copied.txt", "twin"), open("twin", "a").write("!"), open("copied.txt").read()
open("many/new", "w").close(), os.unlink("many/7"), sorted(os.listdir("many")), len(shell("ls -a many").split())
[sorted(os.listdir(held)) for held in [os.open("many", os.O_RDONLY)] * 2], os.get_inheritable(os.open("many", 0))
len([os.unlink(entry) for entry in os.scandir("many") if entry.name[0] != "9" or os.listdir("many")]), os.rmdir("many")
os.chmod("package/__init__.py", 0o600), os.utime("tool.sh", (1, 2)), os.stat("tool.sh").st_mtime
os.truncate("odd \N{SNOWMAN}/f", 3), open("odd \N{SNOWMAN}/f").read()
os.listdir(shutil.move("../data/deep", tempfile.mkdtemp()) + "/er")
socket.socket(socket.AF_UNIX).bind("package/app.sock"), sorted(os.listdir("package"))
ctypes.CDLL(None).creat(b"../data/x.csv", 0o600) > 0, os.path.getsize("../data/x.csv")
open(f"/proc/self/fd/{os.memfd_create('buffer')}", "w").write("x")
sorted((str(p), p.is_file() and p.read_bytes()) for p in Path("..").rglob("*") if p.name not in ("job.py", "runs.db"))
"""
_EACH_ACTION = """
import ctypes, mmap, os, shutil, socket, sqlite3, subprocess, tempfile
from pathlib import Path

shell, db = subprocess.getoutput, sqlite3.connect("runs.db")
for action in {!r}:
    try:
        print(ascii(action), ascii(eval(action)))
    except OSError as error:
        print(ascii(action), error.strerror)
"""


def each_of(actions):
    return _EACH_ACTION.format(actions)


def printed_in_place(work, source):
    (work / "job.py").write_text(source)
    with scratch_folder() as temporary:
        variables = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TMPDIR": str(temporary)}
        return subprocess.check_output([sys.executable, "-B", "job.py"], cwd=work, env=variables, text=True)


@pytest.fixture(autouse=True)
def without_namespaces(monkeypatch):
    monkeypatch.setenv("_LEAKBISECT_WITHOUT", "namespaces")


def write_project(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (1e9, 1e9))
    work = folder / "work"
    for name in ("runs", "runs/1"):
        os.utime(work / name, (2e9, 2e9))
    (work / "tool.sh").chmod(0o755)
    for name, target in {
        "latest": work / "model.ckpt",
        "broken": "nowhere",
        "loop": "loop",
        "null": os.devnull,
    }.items():
        (work / name).symlink_to(target)
    fill = (
        "import sqlite3; sqlite3.connect('runs.db').executescript('create table runs(n); insert into runs values (1)')"
    )
    subprocess.run([sys.executable, "-c", fill], cwd=work, check=True)
    return work


@pytest.mark.parametrize("without", ["namespaces", "namespaces,landlock"])
def test_every_action_ends_as_in_the_real_folder_which_stays_as_it_was(tmp_path, monkeypatch, without):
    monkeypatch.setenv("_LEAKBISECT_WITHOUT", without)
    work = write_project(tmp_path)
    before = snapshot(tmp_path)
    printed = sandboxed(work, source := each_of(ACTIONS.strip().splitlines())).printed
    assert snapshot(tmp_path) == before
    assert printed.splitlines() == printed_in_place(work, source).splitlines()
    assert "[(1,), (2,)]" in printed


def test_real_paths_lead_to_the_same_files_as_the_mirrors(tmp_path):
    work = write_project(tmp_path)
    (tmp_path / "pyproject.toml").touch()
    # From the real folder, every relative path is a real one. Nothing can run, enter or bind what is new there.
    unserved = ("./tool.sh", "mkdir -p", ".bind(", "__file__", "shutil.move")
    actions = [action for action in ACTIONS.strip().splitlines() if not any(sign in action for sign in unserved)]
    actions += ['shutil.copy2("log.txt", "log.bak"), shutil.copytree("package", "kept"), shutil.disk_usage("kept")[0]']
    actions += ['os.symlink("log.bak", "newest"), os.readlink("newest"), os.stat("newest")[::8], shell("ls kept")']
    source = f"import os\nos.chdir('{work}')" + each_of(actions)
    before = snapshot(tmp_path)
    printed = sandboxed(work, source).printed
    assert snapshot(tmp_path) == before
    assert printed.splitlines() == printed_in_place(work, source).splitlines()


def test_reading_copies_nothing_however_large_the_folder(tmp_path):
    for number in range(600):
        (folder := tmp_path / f"images/{number % 3}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.png").write_text("x")
    for name in ("weights.bin", "last.ckpt"):
        with open(tmp_path / name, "wb") as sparse:
            sparse.truncate(50 << 30)
    source = """
        import os, pathlib
        print(sum(len(path.read_bytes()) * path.stat().st_size for path in pathlib.Path().rglob("*.png")))
        open("images/0/new", "w").close()
        assert len(os.listdir("images/0")) == 201
        print(os.path.getsize("weights.bin") >> 30, open("weights.bin", "rb").read(1))
        open("last.ckpt", "wb", buffering=0).write(b"1")
    """
    outcome = sandboxed(tmp_path, source)
    assert outcome.printed.splitlines() == ["600", "50 b'\\x00'"]
    assert outcome.copied == {"last.ckpt": 1, "new": 0}


@pytest.mark.parametrize("without", ["namespaces", "namespaces,landlock"])
def test_no_write_gets_through_by_a_full_path(tmp_path, monkeypatch, without):
    monkeypatch.setenv("_LEAKBISECT_WITHOUT", without)
    source = """
        import os
        file, new = "{0}/model.ckpt", "{0}/new"
        os.makedirs("{0}", exist_ok=True)
        os.symlink(file, link := os.environ["TMPDIR"] + "/link")
        lent = os.open(file, os.O_RDONLY)
        for action in (
            "os.fchmod(lent, 0)", "open(f'/proc/self/fd/{{lent}}', 'w')", "open(link, 'w')", "open(file, 'a')",
            "os.mkdir(new)", "os.chmod(file, 0o600)", "os.utime(file)", "os.truncate(file, 0)", "os.link(file, 'x')",
            "os.rename(file, 'here')", "os.rename('job.py', file)", "os.unlink(file)",
        ):
            try:
                eval(action)
            except OSError as error:
                print(error.strerror)
        print(os.read(lent, 99))
    """
    with scratch_folder("/var/tmp") as far:
        for folder in (far, tmp_path):
            (folder / "model.ckpt").write_text("kept")
        before = snapshot(far, tmp_path)
        outside, inside = (sandboxed(tmp_path, source.format(f)).printed.splitlines() for f in (far, tmp_path))
        assert snapshot(far, tmp_path) == before
    refused = "Read-only file system"
    assert outside == [*[refused] * 8, "Invalid cross-device link", *[refused] * 3, "b'kept'"]
    assert inside == [refused, refused, "b'kept'"]


@pytest.mark.skipif(not landlock.is_usable(), reason="this machine has no Landlock")
def test_landlock_alone_refuses_writes_and_the_copy_takes_in_the_project(tmp_path, monkeypatch):
    monkeypatch.setenv("_LEAKBISECT_WITHOUT", "namespaces,seccomp")
    work = write_project(tmp_path)
    (tmp_path / "pyproject.toml").touch()
    with scratch_folder("/var/tmp") as far:
        before = snapshot(far, tmp_path)
        source = f"print(open('../data/x.csv', 'r+').read(), open('latest', 'w').write('1'))\nopen('{far}/new', 'w')"
        printed = sandboxed(work, source).printed
        assert printed.startswith("1,2 1\n") and "PermissionError" in printed
        assert snapshot(far, tmp_path) == before


def test_signals_do_not_make_held_calls_fail(tmp_path):
    source = """
        import os, signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
        for _ in range(1500):
            os.mkdir("a"), os.stat("a"), os.rename("a", "b"), os.listdir("b"), os.rmdir("b")
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert sandboxed(tmp_path, source).printed == ""


def test_a_workload_that_runs_out_of_descriptors_is_told_so(tmp_path):
    (tmp_path / "input").touch()
    source = """
        import os, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        try:
            while os.open("input", os.O_RDONLY):
                pass
        except OSError as error:
            print(error.strerror)
    """
    assert sandboxed(tmp_path, source).printed == "Too many open files\n"


@pytest.mark.parametrize(
    ("word", "moved"),
    [
        ("/shop", "@/shop"),
        ("--out=/shop/a", "--out=@/shop/a"),
        ("/shop/src:/other:/shop/lib", "@/shop/src:/other:@/shop/lib"),
        ("sqlite:////shop/runs.db", "sqlite:///@/shop/runs.db"),
        ("python a.py >/shop/log '/shop/b c'", "python a.py >@/shop/log '@/shop/b c'"),
        *((word, word) for word in ("/shopping", "/c++/shop", "./shop", "http://shop/a", "/shop/env/x", "/api/v1")),
    ],
)
def test_a_path_is_moved_wherever_it_stands_in_a_word(word, moved):
    assert Relocation("@", {"/shop": True, "/shop/env": False}, []).word(word) == moved


def test_from_the_root_folder_only_real_paths_are_moved():
    relocation = Relocation("@", {"/": True}, [os.path.dirname(sys.executable)])
    words = ["/etc/x", "/api/v1", "/dev/null", sys.executable]
    assert list(map(relocation.word, words)) == ["@/etc/x", *words[1:]]
    assert relocation.folder("/") == "@/"
