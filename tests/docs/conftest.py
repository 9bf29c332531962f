import os
import signal
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docs.reader import Reader
from tests.support.broker import QUICK_JAVA
from tests.support.programs import ROOT


@pytest.fixture
def reader(request, tmp_path, monkeypatch):
    """Takes the examples as its parameter. The test must type them all.

    No default address is reachable: pages take any free port, and until a test names its own
    broker, Kafka's address is a socket of ours that takes no connection.
    """
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    for name in [name for name in os.environ if name.startswith("WEAKSTREAM_")]:
        monkeypatch.delenv(name)
    with ExitStack() as stack:
        (closed := stack.enter_context(socket.socket())).bind(("127.0.0.1", 0))
        ports = (f"WEAKSTREAM_WEB__{page}PORT" for page in ("", "DESK_", "SERVE_"))
        variables = dict.fromkeys(ports, "0") | QUICK_JAVA
        variables["WEAKSTREAM_KAFKA__BOOTSTRAP"] = f"127.0.0.1:{closed.getsockname()[1]}"
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        # Tests that were started in the background ignore Ctrl-C, and their children would too.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGINT, before)
        yield Reader(request.param, stack)


@pytest.fixture
def configured(reader, deploy, kafka, monkeypatch):
    """Makes a pipeline on the tests' Kafka, with its settings in the named file."""
    monkeypatch.setenv("WEAKSTREAM_KAFKA__BOOTSTRAP", kafka.bootstrap)

    def make(file, **sections):
        Path(file).symlink_to((pipeline := deploy(**sections)).config)
        return pipeline

    return make


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Fails a test that would pass with examples untyped. One that skips or fails stays so."""
    yield
    if reader := item.funcargs.get("reader"):
        assert not reader.left, "these examples were not run"
