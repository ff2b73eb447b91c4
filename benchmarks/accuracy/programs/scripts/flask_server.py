"""A Flask application on a threaded server, under its own client on the loopback interface.

With --leak, a hook keeps the headers and body of every request that failed, which is one in ten.
The cache of products holds at most 256.
"""

import functools
import logging
import random
import sys
import threading

import flask
import requests
from werkzeug.serving import make_server

LEAK = "--leak" in sys.argv
PRODUCTS = 900
app = flask.Flask(__name__)
failures: list[tuple[dict[str, str], bytes]] = []


@functools.lru_cache(maxsize=256)
def product(number: int) -> dict[str, object]:
    return {"number": number, "prices": [round(number * 1.01**day, 2) for day in range(200)]}


@app.post("/quotes/<int:number>")
def quote(number: int) -> flask.Response:
    if number >= PRODUCTS:
        flask.abort(404)
    return flask.jsonify(product=product(number), items=len(flask.request.get_json()["basket"]))


@app.after_request
def remember_failures(response: flask.Response) -> flask.Response:
    if LEAK and response.status_code >= 400:
        failures.append((dict(flask.request.headers), flask.request.get_data()))
    return response


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with requests.Session() as session:
        session.trust_env = False
        while True:
            address = f"http://127.0.0.1:{server.port}/quotes/{random.randrange(1000)}"
            session.post(address, json={"basket": random.choices(range(PRODUCTS), k=100)}, timeout=30)


if __name__ == "__main__":
    main()
