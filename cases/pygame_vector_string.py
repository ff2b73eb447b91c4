"""A vector that is built from a string keeps the string.

Symptom: a game that receives positions as the repr of a vector grows with every message.
Cause: the parser takes a reference to the string and never releases it.
Fix: the reference is released on every way out of the parser.
"""

import pygame

message = b"<Vector2(320.5, 240.25)>"


def step() -> None:
    pygame.math.Vector2(message.decode())
