"""What one measurement adds to its environment, and leaves out of its record."""

from support import packages
from support.workloads import calling


def test_a_release_that_takes_setuptools_for_granted_gets_it(user, index):
    index.add_file("setuptools", *packages.wheel("setuptools", "40.0", module="pkg_resources"))
    index.publish("odd", "1.0", "import pkg_resources\n" + packages.CLEAN)
    user.write("job.py", calling("odd"))
    assert user.measure("job.py", "--with", "odd")["packages"] == {"odd": "1.0", "setuptools": "40.0"}


def test_arguments_named_like_secrets_are_not_stored(user):
    user.write("job.py", "import sys\nsys.exit(str(sys.argv))\n")
    arguments = ["--hf-token", "first-secret", "--api_key=second-secret", "--tokenizer", "bert-base-cased"]
    user.run("run", "job.py", "--", *arguments, status=125)
    stored = b"".join(path.read_bytes() for path in user.results.rglob("*") if path.is_file())
    assert b"-secret" not in stored
    assert b"bert-base-cased" in stored
