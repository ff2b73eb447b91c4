"""RLlib adds ops to the TensorFlow graph on every update of a DQN's target network.

Symptom: Ape-X DQN on CartPole runs out of memory in minutes. The trainer grows; its workers
and its replay buffer do not (https://github.com/ray-project/ray/issues/5977).
Cause: from ray 0.7.4, `update_target` builds its assignments anew on each call instead of
running ones built once. A graph never forgets an op.
Fix: ray 0.7.7 builds them once (https://github.com/ray-project/ray/pull/5979).

By default this calls `update_target` on a plain DQNTrainer, which needs no Ray processes.
`--apex` trains the ApexTrainer of the report, scaled down to one worker and one replay shard.
Either way, a step is one target update.
"""

import argparse
from typing import Callable, Dict

import ray
from ray.rllib.agents.dqn import ApexTrainer, DQNTrainer

MIB = 2**20

parser = argparse.ArgumentParser()
parser.add_argument("--apex", action="store_true", help="train the real ApexTrainer")
args = parser.parse_args()

if args.apex:
    ray.init(
        node_ip_address="127.0.0.1",
        num_cpus=4,  # Slots for the actors, however many cores there are.
        object_store_memory=100 * MIB,
        redis_max_memory=20 * MIB,
    )
    trainer = ApexTrainer(
        env="CartPole-v0",
        config={
            "num_gpus": 0,
            "num_workers": 1,
            "per_worker_exploration": False,  # It needs several workers.
            "optimizer": {"num_replay_buffer_shards": 1},
            "buffer_size": 1000,
            "learning_starts": 200,
            "train_batch_size": 64,
            "target_network_update_freq": 500,
            "timesteps_per_iteration": 50,
            "min_iter_time_s": 0,
        },
    )
else:
    trainer = DQNTrainer(env="CartPole-v0", config={"num_workers": 0})


def run(tick: Callable[..., None]) -> None:
    while True:
        if args.apex:
            before = trainer.state["num_target_updates"]
            trainer.train()
            for _ in range(trainer.state["num_target_updates"] - before):
                tick()
        else:
            trainer.get_policy().update_target()
            tick()


def gauges() -> Dict[str, int]:
    return {"graph ops": len(trainer.get_policy()._sess.graph.get_operations())}
