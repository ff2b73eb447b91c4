"""A real package index on loopback, which can be made to misbehave."""

import base64
import contextlib
import hashlib
import json
import socket
import threading
from collections import defaultdict
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from . import packages


class LocalIndex:
    def __init__(self, listener=None):
        self.projects = defaultdict(list)
        self.files = {}
        self.requests = []
        self.html_only = False
        self.html_dates = set()
        """The projects whose pages in HTML give upload times."""
        self.html_hashes = False
        self.absent = 404
        self.has_front_page = True
        self.claimed_sizes = {}
        """What to answer HEAD with for a file, in place of its size."""
        self.credentials = None
        self.fault = lambda path: None
        """Returns the HTTP status to answer a path with, or None to serve it."""
        self.retry_after = None
        self.cut_short = lambda path: False
        """Whether to drop the connection halfway through the answer."""
        self._stopped = threading.Event()
        self._day = date(2023, 1, 1)
        listener = listener or socket.create_server(("127.0.0.1", 0))
        self._server = ThreadingHTTPServer(listener.getsockname(), self._handler(), bind_and_activate=False)
        self._server.socket.close()
        self._server.socket = listener
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/simple/"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def like_pytorchs(self, *dated):
        """HTML alone, 403 for what it lacks, and upload times for its own builds but not for its copies of others'."""
        self.html_only, self.html_hashes, self.absent, self.html_dates = True, True, 403, set(dated)

    def stall(self):
        """For a `fault`: no answer comes, however long the client waits."""
        self._stopped.wait()

    def stop(self):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def publish(self, name, version, code=packages.CLEAN, *, day=None, yanked=False, **details):
        """Each release comes ten days after the one published before it."""
        file_name, content = packages.wheel(name, version, code, **details)
        self.add_file(name, file_name, content, day, yanked, details.get("requires_python"))

    def publish_history(self, name, versions, leaks=()):
        for version in versions.split():
            self.publish(name, version, packages.leaking() if version in leaks else packages.CLEAN)

    def add_file(self, name, file_name, content, day=None, yanked=False, requires_python=None):
        self._day += timedelta(10)
        self.files[file_name] = content
        self.projects[name].append(
            {
                "filename": file_name,
                "url": f"/files/{quote(file_name)}",
                "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
                "upload-time": f"{day or self._day}T12:00:00Z",
                "size": len(content),
                "yanked": yanked,
                "requires-python": requires_python,
            }
        )

    def _answer(self, path, headers):
        self.requests.append(path)
        if (
            self.credentials
            and headers["Authorization"] != "Basic " + base64.b64encode(self.credentials.encode()).decode()
        ):
            return 401, "text/plain", b""
        if status := self.fault(path):
            return status, "text/plain", b""
        name = unquote(path.strip("/").rpartition("/")[2])
        if name == "simple" and self.has_front_page:
            return 200, "text/html", "".join(f'<a href="{each}/">{each}</a>' for each in self.projects).encode()
        if name in self.files:
            return 200, "application/octet-stream", self.files[name]
        if name not in self.projects:
            return self.absent, "text/plain", b""
        files = self.projects[name]
        if self.html_only or "json" not in headers.get("Accept", ""):
            links = (self._link(file, name in self.html_dates) for file in files)
            return 200, "text/html", f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>".encode()
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": files, "versions": []}
        return 200, "application/vnd.pypi.simple.v1+json", json.dumps(page).encode()

    def _link(self, file, is_dated):
        address = file["url"] + f"#sha256={file['hashes']['sha256']}" * self.html_hashes
        details = " data-yanked" * file["yanked"] + f' data-upload-time="{file["upload-time"]}"' * is_dated
        return f'<a href="{address}"{details}>{file["filename"]}</a>'

    def _handler(self):
        index = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, kind, body = index._answer(self.path, self.headers)
                self.send_response(status)
                self.send_header("Content-Type", kind)
                claimed = self.command == "HEAD" and index.claimed_sizes.get(unquote(self.path.rpartition("/")[2]))
                self.send_header("Content-Length", str(claimed or len(body)))
                if index.retry_after and status == 429:
                    self.send_header("Retry-After", str(index.retry_after))
                with contextlib.suppress(ConnectionError):  # the client timed out, or was killed
                    self.end_headers()
                    if self.command == "GET":
                        self.wfile.write(body[: len(body) // 2] if index.cut_short(self.path) else body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        return Handler
