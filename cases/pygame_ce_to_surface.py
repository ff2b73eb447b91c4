"""Reading a renderer's pixels leaks the new surface.

Symptom: a game that captures its frames with Renderer.to_surface keeps every capture.
Cause: the new surface is cast to a Cython object, which adds a reference to the one it was born with.
Fix: the extra reference is released.
"""

import pygame
from pygame._sdl2.video import Renderer, Window

pygame.display.init()
window = Window("game", size=(32, 32))
renderer = Renderer(window)


def step() -> None:
    renderer.to_surface()
