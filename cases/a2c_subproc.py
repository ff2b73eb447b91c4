"""The workers of a SubprocVecEnv grow for as long as A2C trains.

Symptom: training stable-baselines A2C on CartPole, each worker process grows linearly while
the trainer stays flat (https://github.com/hill-a/stable-baselines/issues/182).
Cause: numpy 1.16.0 keeps a reference to the data of every array that it pickles, and a worker
pickles each observation into its pipe (https://github.com/numpy/numpy/issues/12896).
Fix: numpy 1.16.1.

stable-baselines imports mpi4py, which needs MPI to build and which A2C never uses, so it is
stubbed. CartPole's 4 numbers leak slowly; `--repeat` tiles them so that the leak shows sooner,
and `--repeat 1` is the report unchanged. A step is one timestep of one worker.
"""

import argparse
import sys
from typing import Callable
from unittest import mock

import gym
import numpy as np

sys.modules["mpi4py"] = mock.Mock()

from stable_baselines import A2C  # noqa: E402
from stable_baselines.common.vec_env import SubprocVecEnv  # noqa: E402


class Repeat(gym.ObservationWrapper):
    def __init__(self, env: gym.Env, times: int) -> None:
        super().__init__(env)
        self.times = times
        space = env.observation_space
        self.observation_space = gym.spaces.Box(np.tile(space.low, times), np.tile(space.high, times))

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.tile(observation, self.times)


def run(tick: Callable[..., None]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--repeat", type=int, default=1, help="copies of CartPole's state in an observation")
    args = parser.parse_args()

    env = SubprocVecEnv([lambda: Repeat(gym.make("CartPole-v1"), args.repeat)] * args.workers)
    model = A2C("MlpPolicy", env)

    def on_update(_locals: dict, _globals: dict) -> bool:
        tick(model.n_batch)
        return True

    model.learn(total_timesteps=10**9, callback=on_update, seed=0)
