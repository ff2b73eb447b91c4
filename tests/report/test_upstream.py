"""The report to file upstream."""

import re
import shlex
import shutil

from leakbisect._envfiles import read_script_metadata
from leakbisect._report.upstream import with_metadata
from support import evidence
from support.rendered import MARKDOWN, contents
from support.workloads import calling


def test_the_header_replaces_the_scripts_own():
    source = '#!/bin/python\n# /// script\n# dependencies = ["tiny", "old"]\n#\n# ///\nimport tiny\n'
    script = with_metadata(source, evidence.LEAK.contents)
    listing = read_script_metadata(script, "job.py")
    assert (list(listing.requirements), listing.python) == (["tiny==1.2"], "3.11")
    assert script.endswith("# ]\n# ///\nimport tiny\n")


def test_the_upstream_report_of_a_real_bisection_reproduces_the_leak(user, index):
    index.publish_history("tiny", "1.0 1.1", leaks=["1.1"])
    user.write("mine/job.py", "import sys, near\nassert sys.argv[1:] == ['a b']\n" + calling("tiny"))
    user.write("mine/near.py", "")
    done = user.run("bisect", "tiny", "mine/job.py", "--", "a b")
    assert re.search(r"1\.1 +leak .*▁.*█", done.stdout)
    report = (user.results / "reports/job.py/tiny.md").read_text("utf-8")
    assert report.startswith("# Memory leak with tiny 1.1 and later\n\n**tiny 1.1 introduced a leak")
    for private in (str(user.folder), index.url):
        assert not [path for path, content in contents(user.results).items() if private.encode() in content]

    script, command, _ = (token.content for token in MARKDOWN.parse(report) if token.type == "fence")
    shutil.rmtree(user.folder / "mine")
    user.write("job.py", script)
    user.write(*re.findall(r"own folder, among them: (.*)\.", report), "")
    assert "job.py: leak" in user.run(*shlex.split(command)[1:], status=1).stdout
