import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from typer.testing import CliRunner

from kgner.cli import app
from kgner.errors import KgnerError
from kgner.serving import create_app, limits


def begin_request(url, body):
    """Return a connection whose request the server has accepted, before `body` is sent."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
    headers = {"Content-Type": "application/json", "Content-Length": len(body)}
    connection.request("POST", "/tag", headers=headers | {"Expect": "100-continue"})
    assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")
    return connection


def test_full_queue_refuses_immediately_and_recovers(run_server, make_stub_pipeline):
    started, release = threading.Event(), threading.Event()

    def block_until_released(documents):
        started.set()
        release.wait(30)

    with (
        run_server(create_app(make_stub_pipeline(block_until_released), queue=1)) as url,
        httpx.Client(base_url=url, timeout=30, trust_env=False) as client,
        ThreadPoolExecutor() as pool,
    ):
        first = pool.submit(client.post, "/tag", json={"text": "甲"})
        assert started.wait(30)
        refused = client.post("/tag", json={"text": "乙"})
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert client.get("/health").status_code == 200
        assert not first.done()
        release.set()
        assert first.result().status_code == 200
        assert client.post("/tag", json={"text": "乙"}).status_code == 200


def test_stalled_body_times_out(run_server, dictionary_pipeline, monkeypatch):
    monkeypatch.setattr(limits, "BODY_TIMEOUT_SECONDS", 0.05)
    with run_server(create_app(dictionary_pipeline)) as url:
        connection = begin_request(url, b"{}")
        assert connection.getresponse().status == 408
        connection.close()


def test_serve_command_finishes_requests_on_signal_and_logs_no_text(tmp_path):
    (terms := tmp_path / "terms.tsv").write_text("高血压\t疾病\n胃痛\t症状\n", encoding="utf-8")
    (blocked := tmp_path / "blocked.txt").write_text("胃痛\n", encoding="utf-8")
    command = [sys.executable, "-m", "kgner", "serve", "--port", "0"]
    command += ["--dictionary", terms, "--blocklist", blocked]
    environment = os.environ | {"KGNER_TOKEN": ""}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline().decode())[0]
            body = json.dumps({"text": "张三胃痛，否认高血压"}).encode()
            connection, idle = begin_request(url, body), http.client.HTTPConnection(url[7:])
            idle.request("GET", "/health?name=zhangsan")
            idle.getresponse().read()
            server.send_signal(signal.SIGINT)
            assert idle.sock.recv(1) == b""  # Idle connections close as shutdown begins.
            connection.send(body)
            [entity] = json.load(connection.getresponse())["entities"]
            assert (entity["text"], entity["assertion"]) == ("高血压", "absent")
            assert (server.wait(30), server.stderr.read()) == (0, b"")
            connection.close()
            idle.close()
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("options", "token", "message"),
    [
        (["--host", "0.0.0.0"], "", "Other machines can reach 0.0.0.0. Set KGNER_TOKEN"),
        ([], "short", "too short"),
        ([], "", "Cannot listen on 127.0.0.1, port"),
    ],
)
def test_startup_failure_raises_actionable_error(options, token, message):
    with (
        socket.create_server(("127.0.0.1", 0)) as occupied,
        pytest.raises(KgnerError, match=message),
    ):
        arguments = ["serve", "--port", str(occupied.getsockname()[1]), *options]
        CliRunner().invoke(app, arguments, env={"KGNER_TOKEN": token}, catch_exceptions=False)
