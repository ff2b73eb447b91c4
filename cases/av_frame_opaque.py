"""Attaching an object to a frame leaks.

Symptom: a pipeline that tags each frame through its opaque attribute grows slowly.
Cause: the tag's key is stored in a small FFmpeg buffer, whose callback forgets the object but never frees the key.
Fix: the callback frees it.
"""

import av


def step() -> None:
    frame = av.VideoFrame(16, 16, "rgb24")
    frame.opaque = {"camera": "left"}
