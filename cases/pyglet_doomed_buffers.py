"""With one window, dropped OpenGL buffers are never deleted.

Symptom: a game that builds a new batch for each frame, as pymunk's debug drawing does, grows steadily.
Cause: dropped buffers are deleted when a window's context is made current, and the event loop
skips that switch when there is only one window.
Fix: the loop switches to the window before every frame again.
"""

import os
import subprocess
from typing import Callable

import pyglet

xvfb = subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-nolisten", "unix"], stdout=subprocess.PIPE)
os.environ["DISPLAY"] = ":" + xvfb.stdout.readline().decode().strip()


def run(tick: Callable[[], None]) -> None:
    window = pyglet.window.Window(64, 64, vsync=False)

    @window.event
    def on_draw() -> None:
        batch = pyglet.graphics.Batch()
        batch.add(3, pyglet.gl.GL_TRIANGLES, None, ("v2f/static", (0, 0, 60, 0, 30, 60)))
        batch.draw()

    pyglet.clock.schedule(lambda elapsed: tick())
    pyglet.app.run()
