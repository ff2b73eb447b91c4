"""stable-baselines3's SAC on Pendulum, with a callback that watches the critic once learning has started.

With --leak, the callback keeps the values of every step, and not only of the last 100.
The replay buffer is made of `numpy.zeros`, and fills far beyond the end of a run. `VecMonitor` keeps nothing.
"""

import collections
import sys

import gymnasium
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

LEAK = "--leak" in sys.argv


class CriticWatch(BaseCallback):
    def __init__(self) -> None:
        super().__init__()
        self.values: collections.deque[torch.Tensor] = collections.deque(maxlen=None if LEAK else 100)

    def _on_step(self) -> bool:
        if self.num_timesteps > self.model.learning_starts:
            batch = self.model.replay_buffer.sample(64)
            with torch.no_grad():
                self.values.append(torch.cat(self.model.critic(batch.observations, batch.actions), dim=1))
            self.logger.record("train/value", self.values[-1].mean().item())
        return True


if __name__ == "__main__":
    environment = VecMonitor(DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")]))
    SAC("MlpPolicy", environment, learning_starts=10_000, seed=0).learn(100_000_000, callback=CriticWatch())
