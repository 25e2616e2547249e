import contextlib
import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from serving.servers import answer_of, eventually, first_output, message, serving

from recaffe.predictor.cli import main

BEARER = {"Authorization": "Bearer s3cret"}


def is_closed(client):
    with contextlib.suppress(ConnectionError), client.socket():
        return False
    return True


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_a_token_is_needed_and_sigterm_finishes_the_requests_under_way(models, tmp_path):
    (tmp_path / "token").write_text("s3cret\r\n", "utf-8-sig")
    text = json.dumps(message(n=1000)).encode()
    with serving(models, f"a=count.onnx --device reference --token-file {tmp_path}/token") as client:
        assert client.get("/v2/health/ready")[0] == 200
        for headers in {}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Basic s3cret"}, {"Authorization": "é"}:
            assert {client.get(path, headers)[0] for path in ("/v2", "/metrics", "/v2/models/b")} == {401}
            assert client.infer("a", text, headers)[0] == 401
        under_way = client.start("a", text[:5], {"Content-Length": len(text), **BEARER})
        assert client.get("/v2", {"Host": "any.example", **BEARER})[0] == 200
        client.process.send_signal(signal.SIGTERM)
        eventually(lambda: is_closed(client))
        under_way.send(text[5:])
        assert first_output(answer_of(under_way)[1]) == 1000
        assert client.process.wait() == 0


@pytest.mark.slow
def test_a_connection_that_never_finishes_its_headers_is_closed(models):
    with serving(models, "double.onnx --device reference --timeout 0.01") as client, client.socket() as connection:
        connection.sendall(b"GET /v2 HTTP/1.1\r\n")
        with contextlib.suppress(ConnectionError):
            assert connection.recv(1) == b""
        assert client.get("/v2")[0] == 200


def test_an_example_that_the_model_refuses_ends_the_server(models):
    line = ["serve", "dense.onnx", "--device", "reference", "--shape", "x=1,4", "--port", "0"]
    ended = subprocess.run([sys.executable, "-m", "recaffe.predictor.cli", *line], cwd=models, capture_output=True)
    assert ended.returncode == 1 and b"error: warming up 'dense': MatMul" in ended.stderr
    assert b"Traceback" not in ended.stderr and b"Ready" not in ended.stdout


@pytest.mark.parametrize(
    ("line", "token", "words"),
    [
        ("double.onnx --host 0.0.0.0", None, "needs a token"),
        ("double.onnx", " ", "RECAFFE_TOKEN is empty"),
        ("double.onnx --no-token", "a", "--no-token says"),
        ("double.onnx --port {taken}", None, "cannot listen on port"),
        ("double.onnx double=half.onnx", None, "two models are named 'double'"),
        ("double.onnx --timeout 0", None, "--timeout must be a number above 0"),
        ("total.onnx --memory before", None, "write INPUT=OUTPUT"),
        ("total.onnx double.onnx --memory before=after", None, "model 'double': "),
        ("a=absent.onnx", None, "absent.onnx"),
        ("listed.onnx", None, "Give --outputs NAMES"),
    ],
)
def test_a_mistake_in_the_command_is_named(models, monkeypatch, capsys, line, token, words):
    monkeypatch.chdir(models)
    monkeypatch.setenv("RECAFFE_TOKEN", token) if token else monkeypatch.delenv("RECAFFE_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="1"):
        main(["serve", "--device", "reference", "--port", "0", *line.format(taken=taken.getsockname()[1]).split()])
    assert words in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_a_model_has_the_name_of_the_link_that_was_given(models, tmp_path, capsys):
    (tmp_path / "current.onnx").symlink_to(models / "double.onnx")
    with pytest.raises(SystemExit, match="1"):
        main(["serve", str(tmp_path / "current.onnx"), "current=other.onnx"])
    assert "two models are named 'current'" in capsys.readouterr().err
