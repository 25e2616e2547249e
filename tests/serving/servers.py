"""`recaffe serve` in a process of its own, and plain HTTP to it."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import sys
import time

import numpy as np

DATATYPES = {"float32": "FP32", "float64": "FP64", "int64": "INT64", "bool": "BOOL"}


def message(parameters=None, outputs=None, **arrays):
    inputs = [
        {"name": name, "shape": x.shape, "datatype": DATATYPES[x.dtype.name], "data": x.ravel().tolist()}
        for name, x in zip(arrays, map(np.asarray, arrays.values()), strict=True)
    ]
    return {"inputs": inputs, "parameters": parameters, "outputs": outputs}


def first_output(answer):
    return np.reshape(answer["outputs"][0]["data"], answer["outputs"][0]["shape"])


def eventually(condition):
    """The deadline only ends a test that has failed."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def answer_of(connection):
    with contextlib.closing(connection):
        response = connection.getresponse()
        return response.status, json.loads(response.read(), parse_constant=_not_json)


def _not_json(word):
    raise AssertionError(f"{word} is not JSON")


class Client:
    def __init__(self, port):
        self.port = port

    def send(self, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        text = json.dumps(body).encode() if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, text, headers or {})
        return connection

    def get(self, path, headers=None):
        return answer_of(self.send(path, None, headers))

    def start(self, model, body, headers=None):
        return self.send(f"/v2/models/{model}/infer", body, headers)

    def infer(self, model, body, headers=None):
        return answer_of(self.start(model, body, headers))

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), 120)

    def metric(self, name, **labels):
        with contextlib.closing(self.send("/metrics")) as connection:
            text = connection.getresponse().read().decode()
        inner = ",".join(f'{key}="{value}"' for key, value in sorted(labels.items()))
        found = re.search(rf"^{re.escape(f'{name}{{{inner}}}' if labels else name)} (\S+)$", text, re.MULTILINE)
        return float(found[1]) if found else 0


@contextlib.contextmanager
def serving(folder, line, **variables):
    """A client, with the server's `process`, once that is ready."""
    command = [sys.executable, "-m", "recaffe.predictor.cli", "serve", *line.split(), "--port", "0"]
    environment = {name: value for name, value in os.environ.items() if name != "RECAFFE_TOKEN"} | variables
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            client = Client(int(process.stdout.readline().removeprefix("Listening on http://127.0.0.1:")))
            client.process = process
            assert process.stdout.readline().startswith("Ready")
            yield client
        finally:
            process.kill()
