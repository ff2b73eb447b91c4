"""Takes what belongs to this machine and its user out of text that is stored or published."""

import os
import re
import shlex
import socket
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from . import _cache

_ADDRESS = re.compile(r"\b(?:[a-z]+\+)?(?:https?|ftp|ssh|file)://[^\s'\"`<>)]*", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^\s/:@]*:[^\s/]+@")
_SCRATCH = re.compile(r"(?:/[\w.-]+)*/leakbisect-\w{8}(/copy(?=/))?")
_SECRET_NAME = re.compile(r"TOKEN(?!I[SZ])|SECRET|PASSW|CREDENTIAL|(^|_)(API_?)?KEY($|_)", re.IGNORECASE)
# Narrower than for variables, since --tokenizer and --obs-key are needed to repeat a run.
_SECRET_OPTION = re.compile(
    r"[\w.-]*?(token|secret|passw(or)?d|credentials?|(api|access|secret)[_-]?key|[_.-](pass|pwd?))", re.IGNORECASE
)
_SECRET_IN_A_QUERY = re.compile(r"[?&](key|sig|signature|auth|code)=([^&#\s]{8,})", re.IGNORECASE)
_SHORTEST_SECRET = 8
_SIGNS_OF_SECRETS = {
    "an address with credentials": r"://[^\s/@:{}]*:[^\s/@{}$]+@|://\S*[?&]\w*(token|key|sig|signature)=[\w%-]{8}",
    # The prefixes of Hugging Face, GitHub, GitLab, OpenAI and Anthropic, Slack, PyPI and AWS.
    "an access token": r"\b(hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[a-z]-|pypi-)(?=[a-z_-]*[A-Z\d])[\w-]{24}"
    r"|\bAKIA[A-Z\d]{16}|Bearer [\w.-]{20}",
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY",
    "a password or key": r"(?i)(token|secret|passw(or)?d|(api|access|secret)[_-]?key)[\"'\]]*\s*(: *str *)?[=:]\s*"
    r"[\"'][^\s\"'<{\[]{8,}[\"']",
}


def _file_name(match: re.Match[str]) -> str:
    path = match[0].partition("://")[2].partition("?")[0].partition("#")[0].rpartition("@")[2]
    return "<url>/" + path.partition("/")[2].rstrip("/").rpartition("/")[2]


def secrets_among(arguments: Sequence[str]) -> dict[str, str]:
    """The values of arguments such as `--api-key VALUE` and `token=VALUE`, for `scrub`."""
    secrets = {}
    for word, following in zip(arguments, (*arguments[1:], ""), strict=False):
        name, has_value, value = word.partition("=")
        value = value if has_value else following if name.startswith("-") and not following.startswith("-") else ""
        if _SECRET_OPTION.fullmatch(name) and len(value) >= _SHORTEST_SECRET:
            secrets[value] = f"<{name.lstrip('-')}>"
        if "?" in word:  # the query of an address
            secrets |= secrets_among(word.partition("?")[2].split("&"))
            secrets |= {value: f"<{name}>" for name, value in _SECRET_IN_A_QUERY.findall(word)}
    return secrets


def may_be_secret(name: str, value: str) -> bool:
    """Of a variable that would be passed on unasked, so a doubt is enough."""
    is_suspect = _SECRET_NAME.search(name) or re.search(r"(^|_)(AUTH\w*|PASS|PWD?|PRIVATE|COOKIE|DSN)($|_)", name)
    signs = (
        *_SIGNS_OF_SECRETS.values(),
        r"://[^\s/]*@|^[^\s/:@]+:[^\s/@]+@",
        r"(?i)(pass\w*|pwd?|secret\w*|token|key)=",
    )
    return bool(is_suspect or secrets_among(value.split()) or any(re.search(sign, value) for sign in signs))


def _secrets_in(variables: Mapping[str, str]) -> dict[str, str]:
    return {value: f"<{name}>" for name, value in variables.items() if _SECRET_NAME.search(name)}


def storable(text: str) -> str:
    """A file's name or an argument may hold bytes that are no text."""
    return text.encode(errors="replace").decode()


def scrub(text: str, private: Mapping[str, str] | None = None, source: str = "") -> str:
    """`private` maps further strings, such as folders and secrets, to what stands in their place.

    `source` is a script that is published as it is. Its lines stay, and so does a host name that is one of its words.
    """
    if text in map(str.strip, source.splitlines()):
        return text
    # The shell may have put one of the caller's secrets among the arguments.
    known = {**_secrets_in(os.environ), **(private or {})}
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET and not os.path.isabs(secret):
            text = text.replace(secret, known[secret])
    text = _CREDENTIALS.sub("<credentials>@", _ADDRESS.sub(_file_name, storable(text)))
    # A copy of the user's folder has that folder's path below it, which is then treated as such.
    text = _SCRATCH.sub(lambda match: "" if match[1] else "<scratch>", text)
    host = socket.gethostname()
    is_a_word = re.search(rf"\b{re.escape(host)}\b", source) or f"{host}.py" in text
    places = {
        str(Path.home()): "~",
        sys.prefix: "<python>",
        str(Path.cwd()): ".",
        str(Path(__file__).parent): "<leakbisect>",
        str(_cache.root()): "<cache>",
        **({} if is_a_word else {host: "<host>"}),
        **(private or {}),
    }
    for secret in sorted(places, key=len, reverse=True):
        if len(secret) > 3:
            text = re.sub(rf"(?<![\w>~]){re.escape(secret)}(?!\w)", places[secret].replace("\\", r"\\"), text)
    return text


def loopback_url(url: str) -> str:
    """The address of a workload's own server tells nothing of this machine, so only its secrets go."""
    for secret, stand_in in (_secrets_in(os.environ) | secrets_among([url])).items():
        url = url.replace(secret, stand_in) if len(secret) >= _SHORTEST_SECRET else url
    return url


def suspected_secrets(source: str, variables: Mapping[str, str], arguments: Sequence[str]) -> dict[int, str]:
    """What each suspect line of a script seems to hold, by its number. Never the secret itself."""
    known = _secrets_in(os.environ) | _secrets_in(variables) | secrets_among(arguments)
    signs = {
        **{f"the value of {name[1:-1]}": re.escape(v) for v, name in known.items() if len(v) >= _SHORTEST_SECRET},
        **_SIGNS_OF_SECRETS,
        **({"your home folder": rf"(?<![\w/]){re.escape(home)}\b"} if len(home := str(Path.home())) > 1 else {}),
    }
    return {
        number: what
        for number, line in enumerate(source.split("\n"), 1)
        if (what := next((what for what, pattern in signs.items() if re.search(pattern, line)), None))
    }


def shell_line(words: Iterable[str]) -> str:
    """For a scrubbed command. It has `~` for the home folder, which a shell only reads outside quotes."""
    return " ".join("~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word) for word in words)
