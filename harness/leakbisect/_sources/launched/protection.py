"""Chooses what keeps a workload's writes out of the user's files. Used by the supervisor; standard library only.

Layers come first. A folder that has none is seen through a mirror, and where that is impossible too, it is copied.
"""

import os

from .openings import Openings
from .relocation import Relocation, is_below

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .interception import Interception


class Protection:
    """`uncovered` are the folders that have no layer."""

    def __init__(self, orders: "dict[str, Any]", uncovered: list[str], has_namespaces: bool) -> None:
        self._orders, self._root = orders, f"{orders['scratch']}/copy"
        self._temporary = os.path.realpath("/tmp")
        self._writable = ["/dev", "/proc", self._temporary, orders["scratch"], *orders["writable"]]
        self._interception: Interception | None = None
        self._has_landlock = False
        self.variables: dict[str, str] = dict(orders["variables"])
        self.openings = Openings(orders["watched"], orders["leave_out"], f"{orders['scratch']}/journal")
        self.report: dict[str, object] = {"namespaces": has_namespaces, "writes_to_tmp": self._temporary in uncovered}
        moved = [folder for folder in uncovered if folder in orders["shielded"]]
        if moved and not has_namespaces and orders["landlock"]:
            from . import landlock

            self._has_landlock = landlock.is_usable()
        if moved and not self._mirror(moved, has_namespaces):
            moved = self._copy(moved)
        self.report["refuses_writes"] = has_namespaces or self._has_landlock or self._interception is not None
        moves = {folder: is_below(folder, moved) for folder in orders["shielded"]}
        if self._interception:
            moves = {folder: folder in moved for folder in moves}
            moves |= {spelled: real in moved for spelled, real in orders["spelled"].items()}
        # What is only read, such as our environments below the home folder, is used where it is.
        moves = dict.fromkeys(orders["fixed"], False) | moves
        programs = [folder for folder in self.variables["PATH"].split(os.pathsep) if folder not in orders["own"]]
        self.relocation = Relocation(self._root, moves, programs)
        self.variables = self.relocation.variables(self.variables)
        self.cwd = self.relocation.folder(orders["cwd"])
        if not self._interception:
            self.openings.watch(self.relocation.folder, orders["home"] if has_namespaces else None)
        elif has_namespaces:
            self.openings.watch(str, orders["home"])

    def _mirror(self, folders: list[str], has_namespaces: bool) -> bool:
        if not self._orders["seccomp"]:
            return False
        from . import interception
        from .diversion import Diversion
        from .mirror import Mirror

        if not interception.is_possible():
            return False
        mirror = Mirror(self._root)
        # No held call announces a connection, so the sockets must be there already.
        for path in self._orders["sockets"]:
            try:
                mirror.find(self._root + path)
            except OSError:
                continue
        guarded = {folder: False for folder in folders if folder != self._temporary}
        layered = {folder: True for folder in ["/", *self._orders["shielded"]] if has_namespaces}
        writable = layered | guarded | dict.fromkeys(self._writable, True)
        mirrored = dict.fromkeys([*self._orders["fixed"], *self._orders["shielded"], *self._writable], False)
        diversion = Diversion(self._root, mirrored | dict.fromkeys(guarded, True))
        self._interception = interception.Interception(mirror, diversion, writable, self.openings)
        self.variables["_LEAKBISECT_HELD_CALLS"] = "1"
        return True

    def _copy(self, folders: list[str]) -> list[str]:
        from . import copies

        orders = self._orders
        leave_out = [orders["scratch"], *orders["leave_out"]]
        projects = [f for f in orders["projects"] if f in folders and copies.fits(f, leave_out, copies.PROJECT_LIMIT)]
        if orders["home"] in folders and not orders["is_home_given"]:
            self.variables["HOME"] = f"{orders['scratch']}/home"
            self.report["lacks_home"] = True
        self.report["is_copied"] = bool(own := set(orders["own"]) & set(folders))
        try:
            return copies.copy([*projects, *own], leave_out, self._root)
        except copies.TooLargeToCopy as error:
            self.report["too_large"] = str(error)
            return []

    def enter(self) -> None:
        """For the child that becomes the workload."""
        if self._has_landlock:
            from . import landlock

            landlock.allow_writes_only_below(self._writable)
        if self._interception:
            self._interception.hold_this_process()
        os.chdir(self.cwd)

    def serve(self) -> None:
        if self._interception:
            self._interception.serve_in_background()

    def stop(self) -> None:
        if self._interception:
            self._interception.stop()
