"""Vector2.distance_to keeps the sequence that it is given.

Symptom: a game that measures the distance to a rectangle's centre grows with every check.
Cause: a faster path for tuples and lists calls PySequence_Fast and never releases the result.
Fix: the sequence is released on every way out of the function.
"""

import pygame

player = pygame.math.Vector2(10, 10)
enemies = [pygame.Rect(300 + 40 * column, 400, 32, 32) for column in range(10)]


def step() -> None:
    for enemy in enemies:
        player.distance_to(enemy.center)
