"""Makes sure that a commit's run took no code from the work tree, which would make all commits look alike."""

import re
import threading
from dataclasses import replace

from .._errors import InputError
from .._history.work_tree import WorkTree
from .._measure.job import Job, Progress
from .._measure.local import LocalExecutor
from .._model.probe import Probe
from .._model.verdict import Verdict

_ON_COPIES = ("hidden package", "imported from elsewhere")
_INSTALLED = re.compile(r"/(site|dist)-packages/")


class CheckoutExecutor(LocalExecutor):
    def __init__(self, progress: Progress, fresh: bool, work_tree: WorkTree) -> None:
        super().__init__(progress, fresh)
        self._modules = {str(work_tree.top / name): name for name in work_tree.files() if name.endswith(".py")}

    def _checked(self, job: Job, probe: Probe) -> Probe:
        if name := next((self._modules[path] for path in probe.inputs or () if path in self._modules), None):
            raise InputError(
                f"the workload takes {name} from your work tree, in place of the commit under test. Let it reach the "
                "project by a plain import or by a path from its own file, and start `python` by that name."
            )

        own = {package.name for package in job.recipe.local}
        on_copies = [note for note in probe.notes if note.kind in _ON_COPIES and note.facts["package"] in own]
        # The sources beside the project's wheel come from the same commit. A copy in another environment does not.
        if foreign := next((note for note in on_copies if _INSTALLED.search(note.facts.get("path", ""))), None):
            return replace(probe, verdict=Verdict("untestable", probe.verdict.unit, reason=foreign), notes=())
        return replace(probe, notes=tuple(n for n in probe.notes if n not in on_copies and n.kind != "path moved back"))

    def recall(self, job: Job) -> Probe | None:
        probe = super().recall(job)
        return probe and self._checked(job, probe)

    def _build_and_run(self, job: Job, cancel: threading.Event) -> tuple[Probe, bool]:
        probe, reused = super()._build_and_run(job, cancel)
        return self._checked(job, probe), reused
