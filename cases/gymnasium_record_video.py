"""RecordVideo keeps the frames of the episodes that it has saved.

Symptom: an evaluation that records every episode grows by each one's frames.
Cause: the frames go to a MoviePy clip, which is part of a reference cycle, so they wait for a full collection.
Fix: the wrapper collects garbage after each video (Farama-Foundation/Gymnasium#1378).

A collection between samples would hide this growth, so releases are compared by their peak.
"""

import gymnasium
import numpy as np
from gymnasium.wrappers import RecordVideo

env = gymnasium.make("CartPole-v1", render_mode="rgb_array")
env.unwrapped.render = lambda: np.ones((128, 128, 3), dtype=np.uint8)  # small frames, without pygame
env = RecordVideo(env, "videos", episode_trigger=lambda episode: True, disable_logger=True)

for _ in range(40):
    observation, _ = env.reset()
    done = False
    while not done:
        action = int(observation[2] + observation[3] > 0)  # keeps the pole up
        observation, _, terminated, truncated, _ = env.step(action)
        done = terminated or truncated
env.close()
