# Install with:
#   conda create -y -n leak --override-channels -c conda-forge _openmp_mutex=4.5=20_gnu bzip2=1.0.8=hda65f42_10 ca-certificates=2026.10.18=hbd8a1cb_0 ld_impl_linux-64=2.46.1=default_hbd61a6d_103 libdrm=2.4.129=h7cc23a3_0 libegl=1.7.0=ha4b6fd6_5 libegl-devel=1.7.0=ha4b6fd6_5 libexpat=2.8.5=hd2095e1_0 libffi=3.7.0=h81df57d_1 libgcc=16.2.0=ha9f2e26_7 libgl=1.7.0=ha4b6fd6_5 libgl-devel=1.7.0=ha4b6fd6_5 libglvnd=1.7.0=ha4b6fd6_5 libglx=1.7.0=ha4b6fd6_5 libglx-devel=1.7.0=ha4b6fd6_5 libgomp=16.2.0=he0feb66_7 libiconv=1.18=h0cb94f2_3 libllvm23=23.1.3=h474f4eb_0 libllvmspirv23=23.1.1=h7ef34fa_0 liblzma=5.8.3=hb03c661_1 libnsl=2.0.1=hb9d3cd8_1 libpciaccess=0.19=hb03c661_1 libpython=3.11.17=ha57cdbe_2_cpython libsqlite=3.54.1=h0737f62_100 libstdcxx=16.2.0=h934c35e_7 libuuid=2.42.4=hcfc3c73_0 libxcb=1.17.0=hb83e432_2 libxcrypt=4.4.38=h280c20c_0 libxml2-16=2.15.4=hbdfff7e_1 libxml2=2.15.4=ha7a5771_1 libzlib=1.3.2=h25fd6f3_3 mesa-libgallium=26.2.3=h1d927ee_0 mesa-llvmpipe=26.2.3=hddcb11c_0 ncurses=6.6=hdb14827_1 openssl=3.6.5=h781a0a9_0 pthread-stubs=0.4=h7cc23a3_1004 python=3.11.17=h5f976f7_2_cpython readline=8.3=hd6e31c0_1 spirv-tools=2026.4=h7148c6a_0 tk=8.6.13=noxft_h1df4ec4_4 tzdata=2026c=h151e31d_0 xorg-libx11=1.8.13=he1eb515_1 xorg-libxau=1.0.12=h7cc23a3_2 xorg-libxdmcp=1.1.5=h7cc23a3_2 xorg-libxext=1.3.7=h7cc23a3_1 xorg-libxrandr=1.5.5=h7cc23a3_1 xorg-libxrender=0.9.12=hb03c661_1 xorg-libxshmfence=1.3.3=hb9d3cd8_0 xorg-libxxf86vm=1.1.7=hb03c661_0 xorg-xorgproto=2025.1=hebe6cf0_3 zstd=1.5.7=hb78ec9c_7 pip
#   conda run -n leak python -m pip install --no-deps glcontext==3.0.0 moderngl==5.12.0
"""Runs texture_alloc.py, below, and prints the resident memory of all its processes. Needs Linux."""

import importlib
import os
import re
import shutil
import signal
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

FILES = {}

FILES["texture_alloc.py"] = '''\
"""An environment makes a new texture for every visual observation and never frees it.

Symptom: with visual observations on, a Unity ML-Agents 0.4 environment grows linearly while
its trainer stays flat (https://github.com/Unity-Technologies/ml-agents/issues/930).
Cause: each observation was read into a new `Texture2D`. A texture belongs to the engine, so
dropping the last reference to it frees nothing. The first hot-fix made a new one only when
the size changed, which with two cameras of different size is still every time.
Fix: reuse the texture, and release or resize it when the size changes
(https://github.com/Unity-Technologies/ml-agents/pull/935).

This is not Unity. It stands in for it with real OpenGL textures, through moderngl, which also
leaves freeing them to the caller. Mesa's software renderer keeps them in process memory.
A step is one action sent and one frame per camera received.
"""

import argparse
import multiprocessing
import time
from multiprocessing.connection import Connection
from typing import Callable, Optional, Tuple

import moderngl

Size = Tuple[int, int]

ONE_CAMERA = [(84, 84)]
TWO_CAMERAS = [(84, 84), (128, 96)]
CAMERAS = {
    "per-step": ONE_CAMERA,
    "hot-fix": TWO_CAMERAS,
    "final-fix": TWO_CAMERAS,
    "reuse": ONE_CAMERA,
    "no-visual": [],
}


class Renderer:
    def __init__(self, variant: str) -> None:
        self.variant = variant
        self.gl = moderngl.create_context(standalone=True, backend="egl")
        self.texture: Optional[moderngl.Texture] = None

    def texture_for(self, size: Size) -> moderngl.Texture:
        if self.texture is None or self.texture.size != size or self.variant == "per-step":
            if self.texture is not None and self.variant == "final-fix":
                self.texture.release()  # The line that the leaking variants lack.
            self.texture = self.gl.texture(size, components=4)
        return self.texture

    def observe(self, size: Size, brightness: float) -> bytes:
        texture = self.texture_for(size)
        target = self.gl.framebuffer(texture)
        target.clear(brightness, brightness, brightness)
        frame = texture.read()
        target.release()
        return frame


def environment(trainer: Connection, variant: str) -> None:
    renderer = Renderer(variant)
    while True:
        action = trainer.recv()
        time.sleep(0.001)  # The rest of a frame. Unpaced, the leak takes a gigabyte in seconds.
        trainer.send([renderer.observe(size, action) for size in CAMERAS[variant]])


def run(tick: Callable[..., None]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("variant", nargs="?", choices=CAMERAS, default="per-step")
    variant = parser.parse_args().variant

    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(name="environment", target=environment, args=(theirs, variant), daemon=True).start()
    theirs.close()  # So that a dead environment raises EOFError here instead of hanging.
    while True:
        ours.send(0.5)
        ours.recv()
        tick()
'''

ARGUMENTS = ["per-step"]
VARIABLES = ["LD_LIBRARY_PATH", "__EGL_VENDOR_LIBRARY_FILENAMES"]
LENGTH, EVERY = 4_000, 400  # steps in all, and between two lines of output


def work():
    importlib.import_module("texture_alloc").run(tick)


def tick(count=1):
    global done
    done += count
    if done // EVERY > (done - count) // EVERY:
        sample(done, main_pid)
    if done >= LENGTH:
        finish()


def processes(root):
    """What /proc says of a process and of each descendant, by pid."""
    found = {}
    # From the root on, so that parents come first even where pids have wrapped.
    for pid in sorted(map(int, filter(str.isdigit, os.listdir("/proc"))), key=lambda pid: (pid < root, pid)):
        with suppress(OSError, KeyError):
            text = Path(f"/proc/{pid}/status").read_text("latin-1")
            status = {name: int(number) for name, number in re.findall(r"(?m)^(\w+):\s+(\d+)", text)}
            for name in "RssAnon", "VmHWM":  # gVisor and old kernels lack them
                status.setdefault(name, status.get("VmRSS", 0))
            if pid == root or status["PPid"] in found:
                found[pid] = status
    return found


def sample(position, root, show=True):
    tree = processes(root).values()
    amount = sum(status.get(name, 0) for status in tree for name in ("RssAnon", "RssShmem", "VmSwap")) / 1024
    samples.append((position, amount))
    peaks.append(sum(status["VmHWM"] for status in tree))
    if show:
        print(f"step {position:>10,}: {amount:,.1f} MiB", flush=True)


def finish(exit_status=0):
    tree = processes(main_pid)
    peak = max([*peaks, sum(status["VmHWM"] for status in tree.values())])
    if len(samples) > 1 and not exit_status:
        (start, before), (end, after) = samples[(len(samples) - 1) // 2], samples[-1]
        grown, rate = after - before, (after - before) / (end - start)
        print(f"Growth in the second half of the run: {grown:,.1f} MiB, {rate * 2**20:,.0f} bytes per step")
    print(f"Peak resident memory: {peak / 1024:,.1f} MiB", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    for pid in list(tree)[1:]:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    os._exit(exit_status)


if __name__ == "__main__":
    for name in VARIABLES:
        if name not in os.environ:
            print(f"{name} was set when this was measured, and is not set now.", file=sys.stderr)
    __file__ = os.path.abspath(__file__)  # spawned children look for it
    folder, main_pid, samples, peaks, done = Path(tempfile.mkdtemp()), os.getpid(), [], [], 0
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    os.chdir(folder)
    sys.path[0], sys.argv = str(folder), [str(folder / "texture_alloc.py"), *ARGUMENTS]
    try:
        sys.exit(work())
    except BaseException as error:
        if os.getpid() != main_pid:
            raise  # in a child that the script forked
        if isinstance(error, SystemExit) and not error.code:
            finish()
        print(traceback.format_exc(), file=sys.stderr, flush=True)
        finish(1)

# reports/texture-alloc/environment-reproducer.py is generated by leakbisect; edit a copy.
