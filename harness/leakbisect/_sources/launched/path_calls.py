"""The Linux system calls that take a path, and what each does to it. Used by the supervisor; standard library only."""

import os

# What a call does to the file at a path.
LOOK = "look"  # needs it to be there
STAT = "stat"  # asks for its size, mode or times
OPEN = "open"
LIST = "list"
RUN = "run"
CHANGE = "change"  # its content, mode, owner or times
CREATE = "create"  # fails if it is there
REMOVE = "remove"
SOURCE = "source"  # gives it another name
REPLACE = "replace"  # the other name, of a rename

AT_NO_FOLLOW, AT_FOLLOW, AT_EMPTY_PATH = 0x100, 0x400, 0x1000

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_COLUMN, ARCHITECTURE = _ARCHITECTURES.get(os.uname().machine, (0, 0))
SECCOMP = (317, 277)[_COLUMN]
# openat2, io_uring_setup, setxattrat and removexattrat. Programs do without them, as they must on older kernels.
WITHHELD = (437, 425, 463, 466)


class Call:
    """`arguments` has a letter for each one.

    d: the folder or file that the next path starts from; p: a path; n: a path whose last link is not followed;
    s: a socket's address; a: AT_ flags; o: O_ flags; m: a new file's mode; t: other text; i: two times;
    b: a structure that takes the answer; r and w: a buffer to fill or to take from, and then its size; -: a number.
    """

    def __init__(self, name: str, arguments: str, effects: tuple[str, ...]) -> None:
        self.name, self.arguments, self.effects = name, arguments, effects
        self.answer_size = {"statx": 256, "statfs": 120}.get(name, (144, 128)[_COLUMN])

    def given(self, letter: str, values: list[int], otherwise: int = 0) -> int:
        return values[self.arguments.index(letter)] if letter in self.arguments else otherwise


# Numbers on x86-64 and on ARM64, which lacks the older calls.
_TABLE: dict[str, tuple[tuple[int, int | None], str, tuple[str, ...]]] = {
    "open": ((2, None), "pom", (OPEN,)),
    "openat": ((257, 56), "dpom", (OPEN,)),
    "creat": ((85, None), "pm", (OPEN,)),
    "stat": ((4, None), "pb", (STAT,)),
    "lstat": ((6, None), "nb", (STAT,)),
    "newfstatat": ((262, 79), "dpba", (STAT,)),
    "statx": ((332, 291), "dpa-b", (STAT,)),
    "access": ((21, None), "p", (STAT,)),
    "faccessat": ((269, 48), "dp", (STAT,)),
    "faccessat2": ((439, 439), "dp-a", (STAT,)),
    "getdents": ((78, None), "d", (LIST,)),
    "getdents64": ((217, 61), "d", (LIST,)),
    "readlink": ((89, None), "nr", (LOOK,)),
    "readlinkat": ((267, 78), "dnr", (LOOK,)),
    "chdir": ((80, 49), "p", (LOOK,)),
    "statfs": ((137, 43), "pb", (LOOK,)),
    "getxattr": ((191, 8), "ptr", (LOOK,)),
    "lgetxattr": ((192, 9), "ntr", (LOOK,)),
    "listxattr": ((194, 11), "pr", (LOOK,)),
    "llistxattr": ((195, 12), "nr", (LOOK,)),
    "inotify_add_watch": ((254, 27), "-p", (LOOK,)),
    "execve": ((59, 221), "p", (RUN,)),
    "execveat": ((322, 281), "dp--a", (RUN,)),
    "mkdir": ((83, None), "n", (CREATE,)),
    "mkdirat": ((258, 34), "dn", (CREATE,)),
    "mknod": ((133, None), "n", (CREATE,)),
    "mknodat": ((259, 33), "dn", (CREATE,)),
    "symlink": ((88, None), "tn", (CREATE,)),
    "symlinkat": ((266, 36), "tdn", (CREATE,)),
    "bind": ((49, 200), "-s", (CREATE,)),
    "link": ((86, None), "nn", (SOURCE, CREATE)),
    "linkat": ((265, 37), "dndna", (SOURCE, CREATE)),
    "rename": ((82, None), "nn", (SOURCE, REPLACE)),
    "renameat": ((264, 38), "dndn", (SOURCE, REPLACE)),
    "renameat2": ((316, 276), "dndn", (SOURCE, REPLACE)),
    "unlink": ((87, None), "n", (REMOVE,)),
    "unlinkat": ((263, 35), "dn", (REMOVE,)),
    "rmdir": ((84, None), "n", (REMOVE,)),
    "truncate": ((76, 45), "p", (CHANGE,)),
    "chmod": ((90, None), "p", (CHANGE,)),
    "fchmod": ((91, 52), "d", (CHANGE,)),
    "fchmodat": ((268, 53), "dp", (CHANGE,)),
    "fchmodat2": ((452, 452), "dp-a", (CHANGE,)),
    "chown": ((92, None), "p", (CHANGE,)),
    "lchown": ((94, None), "n", (CHANGE,)),
    "fchown": ((93, 55), "d", (CHANGE,)),
    "fchownat": ((260, 54), "dp--a", (CHANGE,)),
    "utime": ((132, None), "pi", (CHANGE,)),
    "utimes": ((235, None), "pi", (CHANGE,)),
    "futimesat": ((261, None), "dpi", (CHANGE,)),
    "utimensat": ((280, 88), "dpia", (CHANGE,)),
    "setxattr": ((188, 5), "ptw", (CHANGE,)),
    "lsetxattr": ((189, 6), "ntw", (CHANGE,)),
    "fsetxattr": ((190, 7), "d", (CHANGE,)),
    "removexattr": ((197, 14), "pt", (CHANGE,)),
    "lremovexattr": ((198, 15), "nt", (CHANGE,)),
    "fremovexattr": ((199, 16), "d", (CHANGE,)),
}
CALLS = {
    number: Call(name, arguments, effects)
    for name, (numbers, arguments, effects) in _TABLE.items()
    if (number := numbers[_COLUMN]) is not None
}
