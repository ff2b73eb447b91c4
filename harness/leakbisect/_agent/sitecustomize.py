"""Starts the agent in each Python that a workload starts, then gives way to any other sitecustomize."""

import os
import sys

# Keeps this module alive once another has taken its name.
_replaced_modules = []  # type: list[object]


def _start_agent():  # type: ignore[no-untyped-def]  # must parse on Python 2, which a workload may start
    is_main = not _is_a_subinterpreter()  # type: ignore[no-untyped-call]
    if is_main:
        import leakbisect_agent  # first, so that it keeps the functions that are wrapped below

    if "_LEAKBISECT_JOURNAL" in os.environ:
        import leakbisect_files

        leakbisect_files.follow()
    if "_LEAKBISECT_MIRROR" in os.environ:
        import leakbisect_mirror

        leakbisect_mirror.install()
    if "_LEAKBISECT_OVERLAYS" in os.environ:
        import leakbisect_overlays

        leakbisect_overlays.install()
    if "_LEAKBISECT_INSTALLED" in os.environ:
        import leakbisect_installed

        leakbisect_installed.prefer(os.environ["_LEAKBISECT_INSTALLED"].split())
    if "_LEAKBISECT_CLIENT" in os.environ or not is_main:
        return
    leakbisect_agent.follow_forks()
    if not os.environ.pop("_LEAKBISECT_MAIN", ""):
        leakbisect_agent.serve_in_background()
    if "_LEAKBISECT_EXPLAIN" in os.environ:
        leakbisect_agent.allow_tracing()


def _is_a_subinterpreter():  # type: ignore[no-untyped-def]
    import _signal  # type: ignore[import-not-found]

    try:
        _signal.set_wakeup_fd(_signal.set_wakeup_fd(-1))  # only the main interpreter may call this
    except ValueError:
        return True
    return False


def _run_shadowed_sitecustomize():  # type: ignore[no-untyped-def]
    from importlib.machinery import PathFinder

    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here])
    if spec and spec.loader:
        module = type(sys)("sitecustomize")
        module.__file__, module.__spec__, module.__package__ = spec.origin, spec, spec.parent
        if spec.submodule_search_locations:
            module.__path__ = spec.submodule_search_locations
        # It takes our name, so that it can import its own submodules, and the workload can import it.
        _replaced_modules.append(sys.modules["sitecustomize"])
        sys.modules["sitecustomize"] = module
        spec.loader.exec_module(module)


if sys.hexversion >= 0x03060000:
    # Folders of the user's PYTHONPATH that would have hidden a package under test.
    sys.path.extend(filter(None, os.environ.get("_LEAKBISECT_LATE_PATH", "").split(os.pathsep)))
    if "_LEAKBISECT_SOCKET" in os.environ:
        _start_agent()  # type: ignore[no-untyped-call]
    _run_shadowed_sitecustomize()  # type: ignore[no-untyped-call]
