"""What no well-behaved client sends, and what people type."""

import contextlib
import gzip
import json
import math

import numpy as np
import pytest
from serving.servers import answer_of, eventually, first_output, message

JSON_LENGTH = "Inference-Header-Content-Length"
ENDLESS = message(n=2**60)


def tensor(**fields):
    return {"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP32", "data": [1, 2], **fields}]}


def binary(data, size=None, **fields):
    head = json.dumps(tensor(parameters={"binary_data_size": len(data) if size is None else size}, **fields)).encode()
    return head + data, {JSON_LENGTH: len(head)}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not JSON"),
        (b"\xff{", "not JSON"),
        (b"[" * 100_000, "nested too deeply"),
        ([], "must have an object"),
        ({}, '"inputs" is missing'),
        ({"inputs": [1]}, "must have an object"),
        ({"inputs": tensor()["inputs"] * 2}, "given twice"),
        ({**tensor(), "outputs": [{"name": "y"}] * 2}, "given twice"),
        ({**tensor(), "id": "\ud800"}, "printable"),
        ({**tensor(), "parameters": {"sequence_id": [1]}}, "sequence_id"),
        ({**tensor(), "parameters": {"sequence_id": "a" * 1000}}, "at most 256"),
        ({**tensor(), "parameters": {"sequence_start": True}}, "needs a sequence_id"),
        (tensor(name="\ud800" * 10_000), "no input named"),
        (tensor(datatype="BF16"), "none of BOOL"),
        (tensor(shape=[-1, 2]), "none of them negative"),
        (tensor(shape=[True, 2]), "whole numbers"),
        (tensor(shape=[1] * 33), "at most 32"),
        (tensor(shape=[0, 2**62], data=[]), "at most 4,294,967,296 elements"),
        (tensor(shape=[2**15, 2**15]), "has 2 elements"),
        (tensor(data=None), "\"data\" of 'x' is missing"),
        (tensor(data=[[1], [2]]), "neither flat nor nested"),
        (tensor(data=[1, [2]]), "neither flat nor nested"),
        (tensor(data=["1", 2]), "must be numbers"),
        (tensor(data=[{}, 2]), "must be numbers"),
        (tensor(data=[1e39, 2]), "does not fit FP32"),
        (tensor(data=[10**400, 2]), "does not fit FP32"),
        (tensor(datatype="INT64", data=[1.5, 2]), "whole numbers"),
        (tensor(datatype="UINT8", data=[-1, 2]), "does not fit UINT8"),
        (tensor(datatype="BYTES", data=["\ud800", ""]), "does not fit BYTES"),
        (binary(bytes(7)), "has 7 bytes, but in FP32 its shape [1, 2] takes 8"),
        (binary(bytes(9), 8), "belong to no input"),
        (binary(bytes(8), -8), "binary_data_size of -8"),
        (tensor(parameters={"binary_data_size": 8}), "0 bytes are left"),
        (binary(b"\0\0\0\0\xff\xff\xff\xffa", datatype="BYTES"), "are not 2 strings"),
        (binary(bytes(6), datatype="BYTES"), "are not 2 strings"),
        ((b"{}", {JSON_LENGTH: 3}), "says 3 bytes"),
        ((b"{}", {JSON_LENGTH: -1}), "must be a number of bytes"),
        ((b"{}", {"Content-Encoding": "gzip"}), "one whole stream"),
        ((gzip.compress(b"{}")[:-1], {"Content-Encoding": "gzip"}), "one whole stream"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_request_is_told_what_is_wrong(server, body, words):
    status, answer = server.infer("double", *(body if isinstance(body, tuple) else [body]))
    assert status == 400 and words in answer["error"] and len(answer["error"]) <= 4000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_nested_data_in_any_usual_encoding(server, encoding):
    status, answer = server.infer("double", json.dumps(tensor(data=[[1, 2.5]])).encode(encoding))
    assert status == 200 and first_output(answer).tolist() == [[2, 5]]


def test_numbers_that_json_lacks_are_strings(server):
    data = [None, "NaN", math.nan, "Infinity", -math.inf, 1]
    _, answer = server.infer("double", tensor(shape=[1, 6], data=data))
    assert answer["outputs"][0]["data"] == ["NaN", "NaN", "NaN", "Infinity", "-Infinity", 2]


def test_bytes_that_are_no_text_do_not_go_into_json(server):
    status, answer = server.infer("words", *binary(b"\1\0\0\0\xff", datatype="BYTES", shape=[1]))
    assert status == 400 and "Ask for it as binary data" in answer["error"]


def test_a_body_over_the_limit_is_refused_before_it_is_sent(server):
    assert server.infer("double", b"", {"Content-Length": 2**40})[0] == 413
    assert server.infer("double", iter([bytes(2**16)] * 17))[0] == 413  # in chunks, with no length


def test_other_paths_methods_and_encodings_get_errors_in_json(server):
    assert server.get("/v2/models/double/infer")[0] == 405
    assert server.get("/")[0] == 404
    assert server.infer("double", b"{}", {"Content-Encoding": "br"})[0] == 415


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://other.example", "Content-Type": "text/plain"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ],
)
def test_a_web_page_cannot_use_a_loopback_server(server, headers, status):
    assert server.infer("double", tensor(), headers)[0] == status


def test_an_offer_of_http2_is_ignored(server):
    assert server.infer("double", tensor(), {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"})[0] == 200


def test_endless_headers_end_the_connection(server):
    with server.socket() as connection, contextlib.suppress(ConnectionError):
        connection.sendall(b"GET /v2 HTTP/1.1\r\nLong: " + b"a" * 2**20)
        assert connection.recv(1) == b""
    assert server.get("/v2/health/live") == (200, {"live": True})


def test_a_full_queue_refuses_at_once_and_clients_that_leave_cancel_their_calls(server):
    left = server.metric("recaffe_requests_total", model="count", status=499)
    waiting = [server.start("count", ENDLESS) for _ in range(16)]
    eventually(lambda: server.metric("recaffe_queued_requests", model="count") == 16)
    assert server.infer("count", b"", {"Content-Length": 10})[0] == 503
    assert server.infer("double", tensor())[0] == 200
    for connection in waiting:
        connection.close()
    eventually(lambda: server.metric("recaffe_requests_total", model="count", status=499) == left + 16)
    assert first_output(server.infer("count", message(n=2))[1]) == 2


def test_an_endless_call_holds_up_no_other(server):
    with contextlib.closing(server.start("count", ENDLESS)):
        eventually(lambda: server.metric("recaffe_queued_requests", model="count") == 1)
        assert first_output(server.infer("count", message(n=2))[1]) == 2


def test_slow_senders_take_no_place_in_the_queue(server):
    text = json.dumps(tensor()).encode()
    slow = [server.start("double", text[:5], {"Content-Length": len(text)}) for _ in range(20)]
    assert server.infer("double", tensor())[0] == 200
    for connection in slow:
        connection.send(text[5:])
        np.testing.assert_array_equal(first_output(answer_of(connection)[1]), [[2, 4]])
