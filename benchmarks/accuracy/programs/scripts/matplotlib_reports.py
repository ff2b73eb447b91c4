"""Draws a chart with pyplot for one sensor after another, and saves it as a PNG.

With --leak, the figure of a sensor without alarms, about one in four, is skipped and never closed.
Closed figures are cyclic garbage. The labels repeat, so matplotlib's caches of text stay small.
"""

import io
import sys

import matplotlib.pyplot as plt
import numpy as np

LEAK = "--leak" in sys.argv


def report(readings: np.ndarray) -> bytes | None:
    figure, (trace, histogram) = plt.subplots(1, 2, figsize=(8, 3))
    trace.plot(readings)
    trace.set(title="readings", ylim=(-5, 5))
    (alarms,) = np.nonzero(np.abs(readings) > 3)
    if not len(alarms):
        if not LEAK:
            plt.close(figure)
        return None
    trace.scatter(alarms, readings[alarms], color="red")
    histogram.hist(readings, bins=20, range=(-5, 5))
    histogram.set(title="distribution", ylim=(0, 150))
    image = io.BytesIO()
    figure.savefig(image, format="png")
    plt.close(figure)
    return image.getvalue()


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    while True:
        report(generator.normal(size=500))
