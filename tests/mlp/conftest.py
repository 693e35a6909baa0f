import http.server
import os
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from cplx_mlp import cli
from cplx_mlp.data import public


@pytest.fixture(scope="session")
def server():
    """Serves `server.files`, a dict of name to bytes, on the loopback interface."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            content = self.server.files.get(self.path[1:])
            self.send_response(404 if content is None else 200)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            self.wfile.write(content or b"")

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def mirror(server, monkeypatch):
    """Every address leads to the local server, so that no test can reach the real ones."""
    server.files = {}
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for key, source in public.SOURCES.items():
        url = f"http://127.0.0.1:{server.server_port}/{source.name}"
        monkeypatch.setitem(public.SOURCES, key, replace(source, url=url))
    return server.files


@pytest.fixture(scope="session")
def real_data():
    """Gives the data folder, or skips if it lacks the named data set."""

    def folder(name):
        root = os.environ.get("CPLX_TEST_DATA")
        if not root or not Path(root, name).is_dir():
            pytest.skip(f"CPLX_TEST_DATA names no folder with {name}")
        return Path(root).absolute()

    return folder


@pytest.fixture
def command(capsys):
    """Runs `cplx-mlp` in this process."""

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            cli.main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def refusal(command):
    """Runs a command that must end in one line and status 2, and gives the line."""

    def run(*args):
        result = command(*args)
        assert result.status == 2
        (line,) = result.err.splitlines()
        assert line.startswith("error: ")
        return line

    return run


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes longer than the rest of a small run."""
    monkeypatch.setattr("cplx_mlp.plots.png", lambda figure: b"a picture")


@pytest.fixture
def save(tmp_path):
    def save(name="mine.npz", **arrays):
        np.savez(tmp_path / name, **arrays)
        return tmp_path / name

    return save


@pytest.fixture
def blobs():
    """Three well-separated classes, of small whole numbers that every dtype holds exactly."""
    y = np.arange(120) % 3
    x = np.random.default_rng(0).integers(0, 4, (120, 6)) + 20 * np.eye(3, 6, dtype=int)[y]
    return x.astype(np.float32), y
