"""Does today's RLlib SAC stop growing once its replay buffer is full?

Symptom: SAC on Pendulum grows from the first step, as it did in ray 1.0 (see sac_buffer.py).
Cause: the episode replay buffer is filling; it holds a million steps by default.
Fix: choose a `capacity` that fits in memory. Growth long after that is not the buffer's.

The networks are smaller than the defaults, for speed. A step is one timestep sampled.
"""

import argparse
from typing import Callable, Dict

import ray
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

parser = argparse.ArgumentParser()
parser.add_argument("--buffer", type=int, default=1000, help="capacity of the replay buffer, in steps")
args = parser.parse_args()

ray.init(_node_ip_address="127.0.0.1", num_cpus=1, object_store_memory=100 * 2**20, include_dashboard=False)
algorithm = (
    SACConfig()
    .environment("Pendulum-v1")
    .env_runners(num_env_runners=0, rollout_fragment_length=10)
    .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[32]))
    .training(
        replay_buffer_config={"capacity": args.buffer},
        num_steps_sampled_before_learning_starts=100,
        train_batch_size_per_learner=32,
    )
    .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=20)
    .debugging(seed=0)
    .build_algo()
)


def run(tick: Callable[..., None]) -> None:
    reported = 0
    while True:
        total = int(algorithm.train()["num_env_steps_sampled_lifetime"])
        tick(total - reported)
        reported = total


def gauges() -> Dict[str, int]:
    return {"buffer length": algorithm.local_replay_buffer.get_num_timesteps()}
