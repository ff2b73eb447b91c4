"""A cookie jar grows with every new path that is requested.

Symptom: a long-lived ClientSession that holds a cookie grows as it fetches ever new URLs.
Cause: filter_cookies looks up each domain and path in a defaultdict, which adds an empty entry for it.
Fix: pairs that the jar does not have are skipped (aio-libs/aiohttp#11054).
"""

import itertools
from typing import Callable

import aiohttp
from yarl import URL


async def run(tick: Callable[[], None]) -> None:
    site = URL("http://shop.example/")
    jar = aiohttp.CookieJar()
    jar.update_cookies({"session": "abc"}, site)
    for order in itertools.count():
        jar.filter_cookies(site.with_path(f"/orders/{order}/status"))  # as a session does for each request
        tick()
