"""Font.metrics leaks a tuple for every character.

Symptom: a game that lays out its text on each frame grows with the length of the text.
Cause: each character's tuple is appended to the result, and the function's own reference is kept.
Fix: the tuple is released after it has been appended.
"""

import pygame.font

pygame.font.init()
font = pygame.font.Font(None, 24)


def step() -> None:
    font.metrics("Press any key to continue")
