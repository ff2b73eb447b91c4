"""Measuring text leaks.

Symptom: a program that lays out captions grows in proportion to the text that it measures.
Cause: the bitmap font's code encodes the text to bytes and never releases them.
Fix: python-pillow/Pillow#2634, which also mends a leak in TrueType fonts.
"""

from PIL import ImageFont

font = ImageFont.load_default()
caption = "episode 12, reward 340.5 " * 10


def step() -> None:
    font.getsize(caption)
