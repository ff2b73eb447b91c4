"""Intel's MKL build of TensorFlow leaks on every run of `tf.add_n`.

Symptom: a session that runs one small, finished graph grows by about 2 kB per run.
Cause: MKL builds rewrite AddN to their own `_MklAddN` kernel, which loses native memory on
every call. Backpropagation sums gradients with AddN, so most training graphs contain it.
Fix: intel-tensorflow 2.5.0, a build without MKL, or `TF_DISABLE_MKL=1`.

This is the minimal form of conda_tf.py. Intel's wheel stands in for Anaconda's MKL build.
A step is one `Session.run`.
"""

import numpy as np
import tensorflow.compat.v1 as tf

graph = tf.Graph()
with graph.as_default():
    # Placeholders, because a sum of constants would be folded away before it ran.
    left = tf.placeholder(tf.float32, [32, 64])
    right = tf.placeholder(tf.float32, [32, 64])
    total = tf.add_n([left, right])
graph.finalize()

session = tf.Session(graph=graph)
ones = np.ones((32, 64), np.float32)


def step() -> None:
    session.run(total, {left: ones, right: ones})
