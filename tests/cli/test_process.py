"""The `gpviz` process: Ctrl-C, ports and allowed origins."""

import asyncio
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from tornado.httpclient import AsyncHTTPClient, HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

from gpviz_dashboard.server import list_allowed_origins
from tests.support import raises_code

# The command stands for one long compiled call that holds the GIL, during which Python cannot handle a signal.
BLOCKING_COMMAND = """
import gpviz.cli.main as cli
cli.run_command = lambda args: print(flush=True) or sum(range(10**14))
cli.main()
"""
WRITING_COMMAND = """
import signal, sys, gpviz.cli.main as cli
from gpviz.runtime.files import open_atomic
def write_output(args):
    with open_atomic("out.csv") as file:
        file.write(b"first,")
        signal.raise_signal(signal.SIGINT)
        file.write(b"second")
cli.run_command = write_output
cli.main()
"""


@contextmanager
def start_python(*arguments, **options):
    """Start Python with SIGINT enabled, as in a terminal, even if the test runner ignores it."""
    with subprocess.Popen(
        [sys.executable, "-u", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def interrupt_process(process):
    """Send Ctrl-C to `process`, and return its exit status and standard error."""
    process.send_signal(signal.SIGINT)
    error_text = process.communicate(timeout=30)[1]
    return process.returncode, error_text


async def can_open_websocket(port, origin):
    page = (await AsyncHTTPClient().fetch(f"http://127.0.0.1:{port}/", request_timeout=60)).body.decode()
    request = HTTPRequest(f"ws://127.0.0.1:{port}/ws", headers={"Origin": origin})
    try:
        (await websocket_connect(request, subprotocols=["bokeh", re.findall(r'"token":\s*"([^"]+)"', page)[0]])).close()
    except HTTPClientError:
        return False
    return True


def test_interrupt_ends_a_compiled_call():
    with start_python("-c", BLOCKING_COMMAND, "cv") as process:
        process.stdout.readline()
        assert interrupt_process(process) == (-signal.SIGINT, "")


def test_interrupt_leaves_no_partial_file(tmp_path):
    with start_python("-c", WRITING_COMMAND, "cv", cwd=tmp_path) as process:
        assert process.wait(60) == -signal.SIGINT
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "first,second"}


def test_server_uses_a_free_loopback_port_and_checks_origins():
    arguments = "serve", "--no-browser", "--port", "0", "--allow-origin", "https://proxy.example"
    with start_python("-m", "gpviz", *arguments) as process:
        port = int(process.stdout.readline().rpartition(":")[2])
        connections = psutil.Process(process.pid).net_connections()
        assert [tuple(item.laddr) for item in connections if item.status == "LISTEN"] == [("127.0.0.1", port)]
        origins = f"http://localhost:{port}", "https://proxy.example", "https://other.example"
        assert [asyncio.run(can_open_websocket(port, origin)) for origin in origins] == [True, True, False]
        status, error_text = interrupt_process(process)
    assert status == -signal.SIGINT and "Traceback" not in error_text


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("lab.example", ["lab.example:5006", "lab.example:80"]),
        ("https://Lab.example/gpviz/", ["lab.example:5006", "lab.example:80"]),
        ("lab.example:8080", ["lab.example:8080"]),
        ("https://lab.example:443", ["lab.example:443", "lab.example:80"]),
    ],
)
def test_origin_is_allowed_directly_and_through_a_proxy(origin, expected):
    assert list_allowed_origins([], [origin], 5006) == expected


@pytest.mark.parametrize("origin", ["", "https://", "lab.example:port"])
def test_malformed_origin_is_rejected(origin):
    with raises_code("invalid_origin", origin=origin):
        list_allowed_origins([], [origin], 5006)
