"""`ninf serve` and UM-Bridge's server, behind one client: http_peer.py NAME WORKLOAD COMMAND...

Start it only through `run`, since UM-Bridge's server listens on every address.
"""

import io
import json
import socket
import subprocess
import sys
import time
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from python_peer import median

PORT = 4242


def serve_umbridge() -> None:
    umbridge = import_module("umbridge")

    def evaluate(_: object, inputs: list[list[float]], __: object) -> Any:
        return [[inputs[0][0] + 1]]

    methods = {
        "get_input_sizes": lambda *_: [1],
        "get_output_sizes": lambda *_: [1],
        "supports_evaluate": lambda *_: True,
        "__call__": evaluate,
    }
    model = type("Successor", (umbridge.Model,), methods)("successor")
    umbridge.serve_models([model], PORT)


def connect() -> socket.socket:
    for _ in range(600):
        try:
            return socket.create_connection(("127.0.0.1", PORT))
        except ConnectionRefusedError:
            time.sleep(0.05)
    sys.exit("error: the server does not listen")


def measure(base: str, workload: str) -> tuple[float, str]:
    """The client is a bare socket that stays open, so that the time is the server's."""
    connection = connect()
    replies = connection.makefile("rb")

    def request(path: str, media_type: str, body: bytes) -> bytes:
        head = f"POST {base}/{path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {media_type}\r\n"
        return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body

    def ask(message: bytes) -> Any:
        connection.sendall(message)
        head = b"".join(iter(replies.readline, b"\r\n")).lower()
        return json.loads(replies.read(int(head.split(b"length:")[1].split()[0])))

    if workload == "empty":
        body = b'{"name": "successor", "input": [[1]], "config": {}}'
        message = request("Evaluate", "application/json", body)
        return median(partial(ask, message), {"output": [[2]]}) * 1e6, "µs"
    numpy, file = import_module("numpy"), io.BytesIO()
    a = numpy.arange(1.0, (int(workload.removeprefix("in_")[:-3]) << 17) + 1)
    numpy.save(file, a)
    body = b'{"a": {"@npy": 0}}\n' + file.getvalue()
    message = request("call/put", "application/x-json-npy", body)
    return a.nbytes / median(partial(ask, message), {"ends": a[-1] + 1}) / 1e9, "GB/s"


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("error: these peers must have no network but loopback; use `run`")
    if len(sys.argv) == 1:
        return serve_umbridge()
    name, workload, *command = sys.argv[1:]
    command = [*command, f"--port={PORT}"] if command else [sys.executable, __file__]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url = server.stdout.readline().strip() if name == "ninf-http" else ""
            print(name, workload, *measure(urlsplit(url).path, workload), sep="\t")
        finally:
            server.kill()


if __name__ == "__main__":
    main()
