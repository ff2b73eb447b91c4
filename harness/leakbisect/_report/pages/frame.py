"""What every HTML page has around its blocks. None of them needs a network."""

import base64
import hashlib
from importlib.resources import files

from .. import escape


def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def document(title: str, kind: str, head: str, body: str, script: str = "") -> str:
    """`kind` is the class by which page.css tells the pages apart."""
    # Should some text ever get past the escaping, the browser still runs nothing and fetches nothing from elsewhere.
    policy = "default-src 'none'; img-src 'self'; style-src 'self' 'unsafe-inline'"
    if script:
        policy += f"; script-src 'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{escape.html(title)}</title>
{head}
<main class="{kind}">
{body}
</main>
{f"<script>{script}</script>" * bool(script)}
</html>"""
