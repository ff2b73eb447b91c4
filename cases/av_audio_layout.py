"""An AudioLayout with its own order of channels leaks.

Symptom: a service that describes each stream's channels by name grows slowly. Standard layouts are not affected.
Cause: FFmpeg allocates a map for channels in a custom order, and AudioLayout has no destructor to free it.
Fix: a destructor calls av_channel_layout_uninit.
"""

import av


def step() -> None:
    av.AudioLayout("FL+FC+FR+SL+SR+LFE")
