"""DQN keeps growing after its replay buffer is full, but only on some builds of TensorFlow.

Symptom: stable-baselines DQN on CartPole levels off with pip's TensorFlow 1.14 and keeps
growing with conda's (https://github.com/hill-a/stable-baselines/issues/716).
Cause: Anaconda's default build used MKL-DNN, whose AddN kernel leaks on every training step;
mkl_add_n.py is the minimal form. The report never found the difference, so that it met this
very bug is an inference.
Fix: a build without MKL (PyPI's or conda-forge's), or `TF_DISABLE_MKL=1`.

Intel's MKL wheel stands in for Anaconda's build. It imports `tensorflow.contrib.cloud` without
shipping it, so that unused module is stubbed. A step is one environment step.
"""

import argparse
import sys
import types
from typing import Callable, Dict

sys.modules["tensorflow.contrib.cloud"] = types.ModuleType("tensorflow.contrib.cloud")

from stable_baselines import DQN  # noqa: E402

parser = argparse.ArgumentParser()
parser.add_argument("--buffer", type=int, default=2500, help="capacity of the replay buffer, in steps")
args = parser.parse_args()

model = DQN("MlpPolicy", "CartPole-v1", buffer_size=args.buffer, batch_size=256, learning_starts=256, seed=0)


def run(tick: Callable[..., None]) -> None:
    def on_step(_locals: dict, _globals: dict) -> bool:
        tick()
        return True

    model.learn(total_timesteps=10**9, callback=on_step)


def gauges() -> Dict[str, int]:
    return {"buffer length": len(model.replay_buffer)}
