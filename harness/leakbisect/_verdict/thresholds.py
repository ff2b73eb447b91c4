"""The rule's numbers. Those that belong to one meter or resource are in its entry in `_model/meters.py`."""

from collections.abc import Mapping

from .._model import limits
from .._model.limits import Depth
from .._model.meters import Unit
from .._units import KIB, MIB

# Proportions and sizes that several clauses share

NEGLIGIBLE_SHARE = 1 / 100
REPORTABLE_SHARE = 1 / 20
"""A buffer or a cache that holds a smaller share of the growth is not mentioned."""
SMALL_SHARE = 1 / 8
MAJOR_SHARE = 1 / 2
"""A cause must account for this share of the growth to explain it."""
DOMINANT_SHARE = 3 / 4
CLEARLY_MORE = 2
"""The factor by which one rate or size is clearly above another."""
FAR_MORE = 4
"""The factor by which one is far above another."""
MARGINAL_BYTES = 8 * MIB
"""An allocator, or a forked Python, can take this much by chance."""
NOTICEABLE_BYTES = 32 * MIB
"""A user who watches a process notices this much."""

# Estimating a trend

FEWEST_SAMPLES = limits.FEWEST_SAMPLES
NOISE_QUANTILE = 3 / 4
"""Noise is read from this quantile of the heights above the floor, which a rare spike does not move."""
NOISE_FACTOR = 2
"""The noise is this many times that quantile."""
STEADY_RATE_RATIO = 0.75
"""Steady growth keeps this share of its rate as the run doubles. A square root keeps 0.71, and a logarithm 0.5."""
SLOWED_RATE_RATIO = 0.6
"""The same for a leak that slows its own program down, and so grows like a square root by the clock."""
GREATEST_SPEED_UP = 4
"""Growth that is this many times faster than a doubling earlier has only just begun."""
WARM_UP_SHARE = limits.WARM_UP_SHARE
EARLY_SHARE = 1 / 4
"""A process is judged on its own only if it was there within this first share of the run."""
SHORTEST_STRETCH = 1 / 3
"""Growth after a change point must last this share of the run to be judged."""
PAUSE_SHARE = 1 / 3
"""Between two samples, growth under this share of the present rate is a pause."""
OVERDUE_FACTOR = 1.25
"""Growth is no longer steady once its next rise has taken this many times as long as expected."""
STALL_SHARE = 1 / 20
"""A rise may be later still by this share of the run, since a busy machine stalls."""
LONG_PAUSE_FACTOR = 2
"""A pause that is this many times as long as any other marks the start or the end of growth."""
SHORTEST_FINAL_PAUSE = 1 / 5
"""Growth has stopped only if it has paused for this share of the run."""
FEWEST_STAIRS = 3
"""Fewer stairs have no rate of their own."""
FEW_JUMPS = 4
"""So few jumps can line up by chance."""
KNEE_FACTOR = 2
"""The rate before a knee is at least this many times that after it."""
RECENT_GAIN_START = 0.4
"""Rest is checked from this share of the run on, so that a rise just before half-way still counts."""
PLATEAU_SHARE = 0.97
"""The plateau is where this share of the growth is done. A cache's last entries would put it far too late."""

# Classifying signals

ESTIMATE_MARGIN = 1.5
"""What is read from a few samples, such as the noise or the garbage between two, is often out by this factor."""
HIDDEN_BY_FREE_HEAP = 2 * MIB
"""Free heap takes up this much of a leak before the resident size moves. Only heap counters see through it."""
OUTSIDE_THE_HEAP_FACTOR = 1.3
"""A meter that grows this many times faster than the heap counters sees something that they do not."""
RESIDENT_LEAD = 10
"""For a while, the resident size of a leaking process often grows this many times faster than its heap counters."""
LARGEST_OBJECT = 128 * KIB
"""Growth by more than this for each new Python object is native."""

# Buffers and fragmentation

WEIGHING_NOISE = 8 * KIB
"""Weighing a buffer allocates this much itself."""
LARGEST_BATCH = 1 / 6
"""Up to this share of a buffer's items may be in use as it is weighed."""
WIDEST_GAPS = 6
"""The free heap between a buffer's items is at most this many times what the buffer gained."""
BOOKKEEPING_SHARE = 1 / 10
"""An index or a tree of priorities outside a buffer may grow at this share of the buffer's rate."""
THREAD_CACHE = 240 * KIB
"""The most that one thread's tcache holds. glibc counts those freed blocks as in use."""
RUNAWAY_GROWTH = 512 * MIB
"""Thread caches excuse nothing in a process that has gained this much and still grows."""

# Recycled workers

FEWEST_REPLACED_WORKERS = 2
"""So many workers must have ended before they count as recycled."""
FEWEST_WORKER_READINGS = 12
"""The fewest readings, of all workers together, that a rate is regressed from."""
LIFETIME_QUANTILE = 0.9
"""A worker is last sampled at any age up to its lifetime, so that is taken as this quantile of those ages."""
OUTLIVED_FACTOR = 1.5
"""A process that is this many times as old as any that ended is not being recycled."""
SMALLEST_WORKER_LEAK = 256 * KIB
"""The least gain over a worker's life that is a leak. A new process fills its caches by nearly as much."""
SIZE_AGE_CORRELATION = 0.7
"""The least correlation between the sizes of leaking workers and their ages."""

# How a run ended

SHORTEST_RUN: Mapping[Unit, float] = {"step": 8, "second": 0.95}
"""A shorter run has no verdict. A script that works for one second is last sampled just before its end."""
SHORTEST_LATE_LEAK = 10
"""Growth for fewer seconds at the end of a script is as likely its last stage."""
SET_UP_BYTES = 8 * KIB
"""What a script may set up once for good, such as a log handler, and so once more in each repetition."""
SET_UP_COUNT = 4
"""The same in descriptors or threads."""
COARSE_PER_HOUR = 300 * MIB
"""A run that could have missed a leak of this many bytes an hour is not called clean.
A process with no heap counters just passes."""
COARSE_PER_STEP = 256
"""A detection limit of this many bytes a step is fine enough, however fast the steps are."""
HORIZON_MARGIN = 1.2
"""Workloads slow down as they grow, so the budget that is advised for a horizon is larger by this factor."""
PREFIX_SPACING = 1.2
"""To find where a leak showed, ever shorter parts of the run are judged, each shorter by this factor."""

# When a run may stop

FEWEST_STEPS = 32
"""With fewer, the earliest of the three doublings holds under four steps."""
SCAN_SECONDS = 0.2
"""How long a scan of a workload with steps watches steady growth."""
SHORTEST_TIMED_LEAK = 3
"""The fewest seconds for which steady growth is watched where there are no steps."""
LEAK_STEPS: Mapping[Depth, int] = {"scan": 2048, "full": 10_000}
"""Most caches are full after so many steps. With fewer, steady growth is watched FAR_MORE times as long."""
CLEAN_STEPS = 4096
"""After so many steps, a leak at the smallest rate has gained several times the heap counters' resolution."""
CLEAN_SECONDS: Mapping[Unit, Mapping[Depth, float]] = {
    "step": {"scan": 0.2, "full": 0.8},
    "second": {"scan": 3, "full": 5},
}
"""The shortest clean run. A plain script has no count of steps to show that it did enough."""
GLANCE_SECONDS: Mapping[Unit, float] = {"step": 0.1, "second": 1}
"""The shortest brief scan while no leak is known. Starting a process takes about as long."""
BRIEF_MARGIN = 8
"""A brief scan is clean once it would have shown a leak that is this many times slower than the one sought."""
SHARP_LIMIT: Mapping[Unit, float] = {"step": 2, "second": 16}
"""A clean run may stop early once its detection limit is down to this many times the smallest rate."""
PATIENCE_SECONDS = 15.0
"""After so long, a slow or noisy workload may stop without a sharp limit or perfect rest."""
COARSE_LIMIT = 16
"""To stop then, short of CLEAN_STEPS, it needs a detection limit of this many times the smallest rate."""
EARLY_LEAK: Mapping[Unit, float] = {"step": CLEAN_STEPS / 2, "second": CLEAN_SECONDS["second"]["scan"] / 2}
"""A case's leak that has shown by then can be looked for in less than a thorough scan."""

# Checks in the user's own process

CHECK_SECONDS = 5.0
"""How long a check watches growth. It is short, since a suite has many tests."""
UNDECIDED_CHECK_SECONDS = 20.0
"""How long a check that is in doubt goes on."""
WATCHED_SHARE_OF_A_BUDGET = 0.75
"""Growth is watched for this share of the user's budget. The rest is for finding what accumulates."""
SHORTEST_EXPLANATION = 5.0
"""Finding what accumulates is of no use in fewer seconds."""
CHECK_STEPS = 1024
"""The fewest calls of a clean check that stops early. The heap counters can then show a leak at the smallest rate."""
CHECK_PLENTY_BYTES = 256 * MIB
"""Steady growth by this much ends a check, since it stays in the process, where later tests need memory."""
CHECK_PLENTY_COUNT = 160
"""The same in descriptors or threads. It is well above the 100 connections that aiohttp and httpx pool by default."""
SHORTEST_HANG = 15.0
"""No call counts as stuck before so many seconds."""
HANG_FACTOR = 20
"""A call is stuck once it has taken this many times as long as the first, which may have used up its input."""

# Sweeps of a suite

SHORTEST_ROUND = 8
"""An allocator that keeps some freed blocks of each size, and counts them as in use, hides a leak for a few calls."""
USUAL_ROUND = 32
"""A quick test is at rest once it has gained nothing in so many calls."""
LONGEST_ROUND = 256
"""A test that gains in this round too gets a probe."""
TRACED_CALLS = 16
"""So many more calls of a test that gains show what it leaves behind."""
SWEEP_SECONDS = 0.2
"""After so long, a slow test may be at rest in a shorter round. One that gains goes on FAR_MORE times as long."""
FEWEST_CALLS_IN_A_BUDGET = 2 * FEWEST_STEPS
"""A slower test could get no verdict from a probe, and is skipped."""
