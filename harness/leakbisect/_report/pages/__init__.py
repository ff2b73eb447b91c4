"""The generated files of a results folder. Begin with `publish`, which lists them and writes them.

`overview` is README.md and `index_page` is index.html, whose look-up has its answers from `lookup`. `case_page` is the
page of one workload, `datasets` has results.csv and the OSV records, and `upstream` is the bug report of a bisection,
with its `reproducer`.
"""
