"""The rule's numbers, in the order of their use. Those that belong to one meter or resource are in its entry."""

from collections.abc import Mapping

from .._model.limits import Depth
from .._model.meters import Unit
from .._units import KIB, MIB

# The trend

FEWEST_SAMPLES = 8
"""Fewer cannot fill three doublings."""
NOISE_QUANTILE, NOISE_FACTOR = 3 / 4, 2
"""Noise is twice the upper quartile of the height above the floor, which a rare spike does not move."""
KEPT_RATE = 0.75
"""A leak keeps its rate when the run doubles. Square-root growth keeps 0.71 of it, and logarithmic 0.5."""
KEPT_RATE_WHEN_SLOWED = 0.6
"""By the clock, a leak that slows its program in proportion is square-root growth. Logarithmic growth stays below."""
GREATEST_SPEED_UP = 4
"""Growth that is this much faster than a doubling earlier has only just begun."""
PAUSE_SHARE = 1 / 4
"""Between two samples, growth under this share of the rate is a pause."""
PAUSE_TOLERANCE = 1.05
"""The final pause of a leak may be this much longer than its others, since samples fall unevenly."""
SHORTEST_REST, FEWEST_SAMPLES_AT_REST = 1.25, 3
"""Growth has stopped only if the run has gone on by a quarter since, and has been seen to."""
STAIR_SHARE, FEWEST_STAIRS = 1 / 2, 3
"""A rise at this share of the overall rate is a stair. Fewer stairs have no rate of their own."""
FEWEST_DOUBLING_STAIRS, STAIR_SPACING = 4, 1.3
"""A table that doubles needs four tops to give three rates, and the last is this much further on and taller."""
GREATEST_STAIR_FACTOR = 8
"""A table at most quadruples. One rise that dwarfs the one before may be temporary data in the last samples."""
CREEP_IN_NOISE = 1 / 4, 1 / 8, 0
"""Gains in the last three doublings, the latest first, that are regular enough to stand out of taller noise."""
FEWEST_CLIMBS, EARLY_GAIN_SHARE = 4, 1 / 2
"""A climbing floor rose this often before the last doubling, and by this share of what it gained in it."""
WARM_UP_FACTOR = 4
"""A rate this many times the present one belongs to a warm-up."""
LAST_STRETCH_START = 0.4
"""Rest is checked over more than the last half, so that a rise just before half-way still counts."""
RISE_SHARE = 1 / 100
"""Of all the growth. A smaller rise is not counted as one."""
KNEE_SHARE = 0.97
"""Of all the growth. A cache's last entries come slowly, and would put the plateau far too late."""

# Phases

SHORTEST_PHASE = 1 / 3
"""Of the run. What began later may be one more stage of loading."""
START_SHARE = 1 / 50
"""Of the run. What happens sooner happens at its start, and a shorter pause is a hiccup."""
STAIRS_ALIKE = 3
"""Stairs of one leak differ in height by less than this factor, even where two fall between the same samples."""
OVERDUE, ENDED = 1.25, 1.75
"""Stairs are in doubt, and then over, once the next is this much later than any was before."""
ONSET_PAUSES = 2
"""A quiet stretch came before a leak, and is not one of its pauses, if it is this many times as long as they are."""
KNEE_REACH, ABRUPT = 1 / 12, 3
"""At a knee, the rate over this share of the run is this many times that over the next. A square root has none."""
STRAIGHT_PARTS, STRAIGHT_SHARE = 4, 0.75
"""Growth is straight if the slowest of so many parts has this share of the fastest one's rate."""
EVEN_SHARE, WOBBLE_SHARE = 1 / 2, 1 / 6
"""A cache with a time limit fills at about one rate. Then it follows the program's speed, which wavers this much."""
FILLING_SHARES = 1 / 4, 3 / 4
"""Of the time that it takes to fill: between these, what each step adds is read clear of the warm-up and the knee."""
MISFIT_SHARE = 1 / 3
"""Expiry explains a change of size if it leaves no more than this share of it unexplained."""
EXPIRY_PRECISION = 1 / 50
"""Of a store's size. The speed between two samples is not known, so its prediction can be out by this much."""
BEND_SHARE = 1 / 2
"""Of what expiry leaves unexplained. A straight line that leaves less explains the change better."""
DYING_SHARE = 0.6
"""Growth that keeps only this share of its rate from each eighth of the run to the next adds up to little more."""
FEWEST_FOR_A_LEVEL = 4
"""Samples in a quarter of the run. One dip would move the median of fewer."""

# Signals

EARLY_SHARE, LATE_SHARE = 1 / 4, 0.7
"""Of the run. A process or a meter is judged if it was there this early, and still answered this late."""
WARM_UP_SHARE = 1 / 8
"""Of the run: what comes before the three doublings that a verdict is read from."""
UNDER_NOISE_GAIN = MIB
"""A floor that climbs by this much is growth, however tall the noise above it."""
RESTING_SHARE = 1 / 2
"""Of a meter's smallest leak: what it may still gain after it has stopped."""
FEWEST_ADDED, FEWEST_ADDITIONS = 2, 3
"""A count is being added to once it has gained this many in the last half, and risen this often."""
GARBAGE_ALLOWANCE = 1.5
"""Resident growth up to this many times the most garbage found. More piles up between samples than one finds."""
RESERVED_SHARE = 1 / 3
"""Address space that grew by less than this share of the resident growth was there already."""
BURSTS_PAUSE_SHARE = 1 / 3
"""Of the time. Growth that pauses for this long has its rate read from burst to burst."""
SPEED_UP_FACTOR = 2
"""After a knee, growth up to this many times what faster steps would add to a cache with a time limit is no leak."""
FEWEST_RESIDENT_STAIRS = 5
"""An allocator takes a few alike pieces from the system as it warms up, which the counters do not show."""
PIECES_SHARE, JUMPS_SHARE = 3 / 4, 1 / 3
"""Growth is a few such pieces if they make up the first share of it, within the second share of the samples."""
SETTLED_SHARE, LARGEST_SETTLING = 1 / 8, 8 * MIB
"""Uneven resident growth in the last half, up to this share of all of it and this size, is an allocator's."""
NEAR_THE_NOISE = 1.5
"""The noise is itself read from few samples, and is often out by this factor."""
HIDDEN_BY_FREE_HEAP = 2 * MIB
"""Free heap takes up a leak before the resident size moves, and only counters see through it."""
REST_TOLERANCE = 1.2
"""The last stretch is this much longer than the last half, so it may gain this much more."""

# Verdicts

BLUR_IN_GAIN, BLUR_FACTOR = 1 / 8, 4
"""Counters are blurred once they swing by this share of their gain, and this much more than the resident size."""
OUTSIDE_THE_HEAP_FACTOR = 1.3
"""A meter that grows this much faster than the counters sees something that they do not."""
NEW_CHILDREN_FACTOR = 2
"""A tree that grows this much faster than its lasting processes together grows through new ones."""
RESIDENT_LEAD = 10
"""The resident size of a leaking process often runs this far ahead of its counters for a while."""
TRICKLE_FACTOR = 4
"""Times the smallest rate. Beside an allocation that fills, a slower leak is that buffer's bookkeeping."""
TRICKLE_GAIN_EXCUSED = MIB
"""In the last half of the run. More is no bookkeeping, however cheap the step."""
POOL_FACTOR = 2
"""Growth in an allocator's pool is worth telling once it is this many times the leak."""
NOTABLE_GARBAGE, GARBAGE_SHARE = MIB, 1 / 4
"""Garbage is the cause from this size on, and from this share of the growth."""

# Causes

WEIGHING_ERROR = 1 / 100
"""Of what a buffer gained. Its items are weighed in stages, and between two of those they may differ in size."""
WEIGHING_NOISE = 8 * KIB
"""What weighing allocates itself."""
LARGEST_BATCH, BATCH_MARGIN = 1 / 6, 1.5
"""Up to this share of a buffer's items may be in use as it is weighed, and each adds this much to the error."""
RESIDENT_ERROR, WIDEST_GAPS = 1 / 8, 6
"""Times what a buffer gained: how far the resident size may lead it, and the most free heap between its items."""
WORTH_NAMING = 1 / 20
"""Of all the growth, or of all that buffers hold."""
MOST_OF_IT = 1 / 2
"""Of the growth. What accounts for less is not its cause."""
BOOKKEEPING = 1 / 10
"""Of a buffer's rate: what an index or a tree of priorities outside it may add as it fills."""
SETTLING_FACTOR = 2
"""A run of this many times what a buffer takes to fill shows whether growth stops there."""
NOTABLE_COPIES = 8 * MIB
"""For each forked process. Any Python copies a few MiB of its parent as it starts to work."""
NOTABLE_FREE_HEAP, FREE_HEAP_SHARE = 16 * MIB, 3 / 4
"""Free heap is the cause from this size on, and from this share of the resident growth."""
CACHED_SHARE, RUNAWAY_GROWTH = 1 / 100, 512 * MIB
"""A live gain under this share of the resident growth may be the allocator's, unless that is this large and goes on."""
THREAD_CACHE = 240 * KIB
"""glibc keeps up to 7 freed blocks of each of 64 sizes for each thread, and counts them as in use."""
FEWEST_REPLACED, FEWEST_SIGHTINGS = 2, 12
"""Workers that ended, and readings of any of them, before they are said to be recycled."""
SIGHTINGS_OF_ONE, WORKERS_ALIKE = 4, 2
"""With so many, a worker has a slope of its own. Slopes within this factor are those of one leak."""
OLD_QUANTILE = 0.9
"""A worker is last seen at any age up to its lifetime, and a few ages are out since the run's speed changes."""
SMALLEST_WORKER_LEAK = 256 * KIB
"""In one worker's life. A new process fills its caches by nearly as much."""
OUTLIVED = 1.5
"""A worker that is this many times as old as any that ended is not being recycled."""
WORKER_WARM_UP, WORKER_AGREEMENT = 1 / 4, 0.7
"""After the first share of their life, the workers' sizes have the second correlation with their age."""

# Endings

SHORTEST_RUN: Mapping[Unit, float] = {"step": 8, "second": 0.95}
"""A shorter run has no verdict. A script that works for one second is last sampled just before its end."""
SUSTAINED_RISES, SUSTAINED_NOTABLES, SUSTAINED_SHARE = 4, 4, 1 / 4
"""Growth into a limit is no single allocation if it rose this often, to this many times what is notable, with this
share of it in the last half."""
SHORTEST_LATE_LEAK = 10
"""Seconds. Briefer growth at the end of a script is as likely its last stage."""
KEPT_SHARE = 1 / 2
"""Of a leak's growth: what must still be there once the script has ended."""
SET_UP_BYTES, SET_UP_COUNT = 8 * KIB, 4
"""What a script may set up once for good, such as a log handler, and so once more in each repetition."""
COLLECTED = MIB
"""A repeated script whose heap swings by less collects nothing that matters."""
COARSE_PER_HOUR, COARSE_PER_STEP = 300 * MIB, 256
"""A run that could have missed a leak of this many bytes reassures nobody. A process with no counters just passes."""
HORIZON_MARGIN = 1.2
"""Workloads slow down as they grow, so the budget that is advised for a horizon has some room."""
NEXT_BUDGET_FACTOR, SMALLEST_NEXT_BUDGET = 4, 10
"""The budget that is advised after an undecided run gives it two more doublings."""
PREFIX_SPACING = 1.2
"""To find where a leak showed, ever shorter parts of the run are judged, each shorter by this factor."""

# Stopping

FEWEST_STEPS = 32
"""With fewer, the earliest of the three doublings holds under four steps."""
SCAN_SECONDS = 0.2
"""How long a scan watches steady growth."""
SHORTEST_SCRIPT_SECONDS, SHORTEST_WATCH = 1.0, 3
"""Seconds. Growth by the clock is watched for the first even where it is plenty, and else for the second."""
LEAK_STEPS: Mapping[Depth, int] = {"scan": 2048, "full": 10_000}
"""Most caches are full by then."""
FEW_STEPS_FACTOR, FEW_STEPS_SECONDS = 4, 10
"""With fewer steps, steady growth is watched this many times as long, and for at least these seconds."""
RECENT_SAMPLES = 8
"""A process whose counters answered in one of so many last samples is worth waiting for."""
TRICKLE_GAIN, TRICKLE_IN_NOISE = 16 * KIB, 4
"""A live heap that climbs by this much, and by this many times its noise, may be a slow leak."""
CLEAN_STEPS = 4096
"""A leak at the smallest rate has then gained several times the counters' resolution."""
CLEAN_SECONDS: Mapping[Unit, Mapping[Depth, float]] = {
    "step": {"scan": 0.2, "full": 0.8},
    "second": {"scan": 3, "full": 5},
}
"""The shortest clean run. A plain script has no count of steps to show that it did enough."""
SHARP_LIMIT: Mapping[Unit, float] = {"step": 2, "second": 16}
"""Times the smallest rate: the detection limit that lets a clean run stop early."""
PATIENCE_SECONDS, COARSE_LIMIT = 15.0, 16
"""After so long, a slow workload may stop short of CLEAN_STEPS with a limit of this many times the smallest rate."""

# Checks in the user's own process

CHECK_SECONDS, UNDECIDED_CHECK_SECONDS = 5.0, 20.0
"""A suite has many tests, so growth is watched for the first, and only a check in doubt goes on to the second."""
CHECK_STEPS = 1024
"""The fewest calls of a clean check that stops early. The counters can then show a leak at the smallest rate."""
CHECK_PLENTY_BYTES, CHECK_PLENTY_COUNT = 256 * MIB, 160
"""Steady growth by this much ends a check. It stays in the process, where later tests need memory and descriptors.
The count is well above the 100 connections that the pools of aiohttp and httpx hold by default."""
SHORTEST_HANG, HANG_FACTOR = 15.0, 20
"""A call is stuck after these seconds, and this many times as long as the first, which may have used up its input."""
