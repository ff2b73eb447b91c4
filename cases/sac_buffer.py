"""RLlib's SAC seems to leak where PPO does not. It is filling its replay buffer.

Symptom: SAC on Pendulum grows linearly for hours while PPO stays flat
(https://github.com/ray-project/ray/issues/10530).
Cause: SAC keeps its last million steps by default, at about 3.4 kB each. PPO keeps none.
Fix: none is needed. Growth stops at `buffer_size`, so choose one that fits in memory.

A second reporter used offline input, and its off-policy estimators came under suspicion.
`offline` tries that, on episodes of a random policy recorded here in place of their data.

`--framework tf2` does leak, by about 1.3 kB per step however small the buffer. Eager TensorFlow
caches a tensor for every distinct Python scalar that it converts and never evicts one, and the
policy passes it the timestep, a new integer on every step. Graph mode (`tf`) has no such growth.

The networks are smaller than the defaults, for speed. A step is one timestep sampled or read.
"""

import argparse
import tempfile
from typing import Callable

import ray
from ray.rllib.agents.ppo import PPOTrainer
from ray.rllib.agents.sac import SACTrainer

ENV = "Pendulum-v0"
NETWORK = {"fcnet_hiddens": [32]}

parser = argparse.ArgumentParser()
parser.add_argument("mode", nargs="?", choices=["sac", "ppo", "offline"], default="sac")
parser.add_argument("--buffer", type=int, default=1000000, help="capacity of the replay buffer, in steps")
parser.add_argument("--estimators", choices=["on", "off"], default="on", help="for offline input")
parser.add_argument("--framework", choices=["tf", "tf2"], default="tf")
args = parser.parse_args()

COMMON = {"framework": args.framework, "num_workers": 0, "seed": 0, "min_iter_time_s": 0}


def ppo(**config: object) -> PPOTrainer:
    sizes = {"model": NETWORK, "train_batch_size": 200, "num_sgd_iter": 3}
    return PPOTrainer(env=ENV, config={**COMMON, **sizes, **config})


def sac(**config: object) -> SACTrainer:
    sizes = {
        "Q_model": NETWORK,
        "policy_model": NETWORK,
        "buffer_size": args.buffer,
        "learning_starts": 100,
        "train_batch_size": 32,
        "timesteps_per_iteration": 20,
    }
    return SACTrainer(env=ENV, config={**COMMON, **sizes, **config})


def offline() -> SACTrainer:
    folder = tempfile.mkdtemp()
    recorder = ppo(output=folder, batch_mode="complete_episodes", lr=0.0)
    for _ in range(10):
        recorder.train()
    recorder.stop()
    return sac(input=folder, input_evaluation=["is", "wis"] if args.estimators == "on" else [])


def run(tick: Callable[..., None]) -> None:
    ray.init(_node_ip_address="127.0.0.1", num_cpus=1, object_store_memory=100 * 2**20, include_dashboard=False)
    trainer = {"sac": sac, "ppo": ppo, "offline": offline}[args.mode]()
    reported = 0
    while True:
        total = trainer.train()["timesteps_total"]
        tick(total - reported)
        reported = total
