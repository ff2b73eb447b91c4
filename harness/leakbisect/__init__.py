"""Find which release of which dependency introduced a memory leak."""

from ._errors import LeakbisectError as Error

TYPE_CHECKING = False
__all__ = ["CouldNotTell", "Error", "assert_no_leak"]

if TYPE_CHECKING:
    from ._here.assertion import CouldNotTell, assert_no_leak
else:

    def __getattr__(name):
        from importlib import import_module

        if name in __all__:
            return getattr(import_module("._here.assertion", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
