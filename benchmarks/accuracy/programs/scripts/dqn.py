"""stable-baselines3's DQN on CartPole, evaluated every 2,000 steps, with the best weights kept in memory.

With --leak, the weights of every evaluation are kept, which makes stairs.
The replay buffer is made of `numpy.zeros`. `VecMonitor` keeps nothing.
"""

import copy
import sys

import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

LEAK = "--leak" in sys.argv


def cart_pole() -> VecMonitor:
    return VecMonitor(DummyVecEnv([lambda: gymnasium.make("CartPole-v1")]))


class KeepBest(BaseCallback):
    def __init__(self) -> None:
        super().__init__()
        self.environment = cart_pole()
        self.candidates: list[tuple[float, dict[str, torch.Tensor]]] = []

    def _on_step(self) -> bool:
        if self.num_timesteps % 2000 == 0:
            reward, _ = evaluate_policy(self.model, self.environment, n_eval_episodes=3)
            self.candidates.append((reward, copy.deepcopy(self.model.policy.state_dict())))
            self.candidates.sort(key=lambda candidate: -candidate[0])
            if not LEAK:
                del self.candidates[1:]
        return True


if __name__ == "__main__":
    model = DQN(
        "MlpPolicy",
        cart_pole(),
        buffer_size=100_000,
        learning_starts=1000,
        policy_kwargs={"net_arch": [256, 256]},
        seed=0,
    )
    model.learn(100_000_000, callback=KeepBest())
