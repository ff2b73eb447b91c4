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
