"""The agent: our code inside a workload. It runs on Python 3.6 and later, with the standard library alone.

Begin with `leakbisect_agent.py`. This file is never imported: the folder itself is on the workload's PYTHONPATH, which
is why each module has the prefix `leakbisect_`.

Every import costs start-up time, and heap that we measure. So the modules are divided by when they load. Those that
load at start-up keep long explanations in comments, which take no memory, and avoid imports such as `typing`,
`contextlib` and `json`. tests/agent/test_imports.py checks that.

In every Python:
    sitecustomize   starts the agent
    agent           answers the harness's requests
    background      the agent's one thread, hidden from the workload
    counters        the size of the heap, and garbage
    containers      the lengths of containers that may have a bound
    errors          threads and tasks that die unnoticed
    journal         notes that the harness reads after the run
    hooks           wraps functions and imports
Depending on the sandbox:
    files           notes the files that the workload reads, if the probe may be cached
    overlays        makes renames work in an overlay file system
    mirror          makes a tree of links behave like the real files
Depending on the workload:
    runner          the main process, which repeats a step or a script
    client          sends a server its requests
    notebook        runs a notebook's cells
    pytest          repeats a test
    sweep           repeats each of many tests
    installed       makes a project's tests import its installed release
    guest           the user's own process, for `assert_no_leak` and the pytest plugin
In a long run that only has to rule out a buffer:
    reachable       counts the objects that the program can reach
When a run is over:
    experiments     finds what gives the memory back
    buffers         weighs bounded containers
    caches          empties the caches of allocators and native libraries
For `explain`:
    tracer          allocation sites, from tracemalloc and memray
    census          the tree of all objects
    holders         which of them keep the growth
For any of the last three:
    introspection   files, frames and names in a live process
"""
