"""A benchmark on a busy machine says so, and gives no figures."""

import dataclasses
import json
import math
import os
import re
import subprocess
import time

import pytest
import torch
from torch._subclasses import FakeTensorMode

from bench import report
from cplx_kernels.__main__ import main
from cplx_kernels._cli.bench import contention, results, timing

BENCH = ["bench", "--shape", "4,5,6", "--shape", "7,8,9", "--device", "cpu", "--seconds", "0"]
RATIO = re.compile(r"\d\.\d\dx")


@pytest.fixture
def two_busy_processes():
    """They inherit the one processor that this thread is held to."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(2)]
    yield
    os.sched_setaffinity(0, allowed)
    for spinner in spinners:
        spinner.kill()
        spinner.wait()


@pytest.mark.usefixtures("two_busy_processes")
def test_bench_beside_busy_processes_is_void(capsys):
    assert main(BENCH) == 0
    output = capsys.readouterr().out
    assert "machine is busy" in output
    assert re.search(r"geometric mean[ |]+void[ |]+void", output)
    assert not RATIO.search(output)


@pytest.mark.parametrize(
    ("queued", "used", "lost"), [(0.1, 19.0, 0.01), (4.0, 15.0, 0.4), (0.0, 5.0, 0.5)]
)
def test_lost_share_counts_the_worst_thread_or_idling(monkeypatch, queued, used, lost):
    waits = [{"main": 7.0, "worker": 3.0}, {"main": 7.0, "worker": 3.0 + queued}]
    with monkeypatch.context() as patch:
        patch.setattr(contention, "_queued_seconds", iter(waits).__next__)
        patch.setattr(time, "perf_counter", iter([100.0, 110.0]).__next__)
        patch.setattr(time, "process_time", iter([1.0, 1.0 + used]).__next__)
        share = contention.Watch().lost_share()
    assert share == pytest.approx(lost)


def test_an_undisturbed_bench_gives_figures(monkeypatch, capsys):
    monkeypatch.setattr(contention.Watch, "lost_share", lambda self: 0.0)
    assert main(BENCH) == 0
    output = capsys.readouterr().out
    assert len(RATIO.findall(output)) == 12
    assert "void" not in output


def test_a_brief_disturbance_is_timed_again(monkeypatch):
    shares = [0.0, 0.9]
    monkeypatch.setattr(contention.Watch, "lost_share", lambda self: shares.pop())
    assert not math.isnan(timing.interleave({"ours": int}, torch.device("cpu"), 0)["ours"])
    assert not shares


def test_the_report_draws_nothing_from_a_void_row(tmp_path):
    def row(shape, *times):
        seconds = dict(zip(("ours", "native", "naive"), times, strict=True))
        fields = shape, "", "relu", "highest", False, "", False, 10**9, seconds, {"ours": 1e-7}
        return dataclasses.asdict(results.Row(*fields))

    sections = [{"name": "dense", "rows": [row("calm", 1, 2, 3), row("busy", None, None, None)]}]
    (tmp_path / "results.json").write_text(json.dumps({"environment": {}, "sections": sections}))
    (tmp_path / "speedup.png").touch()
    assert not report.write(tmp_path)
    text = (tmp_path / "tables.md").read_text()
    assert RATIO.findall(text) == ["2.00x", "3.00x"]
    assert text.index("machine is busy") < text.index("##")
    assert not (tmp_path / "speedup.png").exists()


@pytest.mark.parametrize(("device", "void"), [("cpu", True), ("cuda", False)])
def test_sleeping_while_a_card_works_is_no_sign_of_other_work(monkeypatch, device, void):
    def turn(*_):
        return lambda: time.sleep(0.002) or 0.002

    monkeypatch.setattr(contention, "_queued_seconds", dict)
    monkeypatch.setattr(timing, f"_{device}_turn", turn)
    with FakeTensorMode():
        seconds = timing.interleave({"ours": int}, torch.device(device), 0)
    assert math.isnan(seconds["ours"]) == void
