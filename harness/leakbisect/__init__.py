"""Find which release of which dependency introduced a memory leak. The command line is the public interface."""

from ._here.assertion import CouldNotTell, assert_no_leak

__all__ = ["CouldNotTell", "assert_no_leak"]
