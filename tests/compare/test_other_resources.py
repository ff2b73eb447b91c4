"""Runs that disagree on a trickle of memory have no say on a leak of descriptors."""

from leakbisect._compare.contrast import Contrast
from leakbisect._measure.pool import Pool
from leakbisect._model.meters import FDS, MEMORY
from leakbisect._model.verdict import Growth, Verdict
from support.scripted import Scripted, job_with


def run(descriptors="flat", memory="flat"):
    growths = (
        Growth(FDS, descriptors, 1.0 * (descriptors == "leak"), 0.01),
        Growth(MEMORY, memory, 200.0 * (memory == "leak"), 100),
    )
    worst = next((growth for growth in growths if growth.kind == "leak"), growths[1])
    return Verdict(worst.kind, "step", worst.resource, worst.rate, "main", 4096, 100, resources=growths)


def test_a_leak_of_descriptors_is_confirmed_beside_a_trickle_that_comes_and_goes():
    def script(versions):
        if versions["tiny"] == "1.1":
            return lambda job: run(descriptors="leak")
        return lambda job: run(memory="flat" if job.repeat == 1 else "leak")

    contrast = Contrast(run(), run(descriptors="leak"), FDS, Pool(Scripted(script), 1))
    assert contrast.confirms(job_with(tiny="1.0"), job_with(tiny="1.1"))
