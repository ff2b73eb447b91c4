"""stable-baselines3 seems to leak until its replay buffer is full. It does not.

Symptom: SAC and DQN grow steadily from the first step, although the whole buffer was allocated
before training began.
Cause: the buffer is made by `np.zeros`, and the kernel commits each page only when it is first
written. Resident memory climbs until the buffer wraps round; virtual size never moves.
Fix: none is needed. Choose a `buffer_size` that fits in memory.

Observations are tiled to 1,024 floats so that a small buffer is plain to see.
A step is one timestep of one environment.
"""

import argparse
from functools import partial
from typing import Callable

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.vec_env import SubprocVecEnv

ALGORITHMS = {"sac": (SAC, "Pendulum-v1"), "dqn": (DQN, "CartPole-v1")}
OBSERVATION = gym.spaces.Box(-np.inf, np.inf, (1024,), np.float32)
WORKERS = 2


def make_env(name: str) -> gym.Env:
    widen = partial(np.resize, new_shape=OBSERVATION.shape)
    return gym.wrappers.TransformObservation(gym.make(name), widen, OBSERVATION)


def run(tick: Callable[..., None]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("algorithm", nargs="?", choices=ALGORITHMS, default="sac")
    parser.add_argument("--buffer", type=int, default=4000, help="capacity of the replay buffer, in steps")
    args = parser.parse_args()

    algorithm, name = ALGORITHMS[args.algorithm]
    model = algorithm(
        "MlpPolicy",
        SubprocVecEnv([partial(make_env, name)] * WORKERS),
        buffer_size=args.buffer,
        batch_size=32,
        train_freq=4,
        policy_kwargs={"net_arch": [32]},
        device="cpu",
        seed=0,
    )

    def on_step(_locals: dict, _globals: dict) -> bool:
        tick(WORKERS)
        return True

    model.learn(total_timesteps=10**9, callback=on_step)
