"""stable-baselines3's PPO on CartPole, with a callback that reports the mean reward of each rollout.

With --leak, the callback never clears the transitions that it has reported on.
`VecMonitor` keeps nothing, where the default `Monitor` keeps three numbers for every episode.
"""

import sys

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

LEAK = "--leak" in sys.argv


class RolloutReport(BaseCallback):
    def __init__(self) -> None:
        super().__init__()
        self.transitions: list[dict[str, np.ndarray]] = []

    def _on_step(self) -> bool:
        self.transitions.append({name: self.locals[name].copy() for name in ("new_obs", "actions", "rewards")})
        return True

    def _on_rollout_end(self) -> None:
        latest = self.transitions[-self.model.n_steps :]
        self.logger.record("rollout/mean_reward", np.mean([transition["rewards"] for transition in latest]))
        if not LEAK:
            self.transitions.clear()


if __name__ == "__main__":
    environments = VecMonitor(DummyVecEnv([lambda: gymnasium.make("CartPole-v1")] * 4))
    PPO("MlpPolicy", environments, n_steps=512, seed=0).learn(100_000_000, callback=RolloutReport())
