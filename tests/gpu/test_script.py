"""scripts/gpu.sh, with a stand-in for Python that records its arguments."""

import os
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts" / "gpu.sh"


def run(folder, cases):
    python = folder / "python"
    python.write_text(f'#!/bin/sh\necho "$*" | tee -a "$0.log"\ncase "$*" in {cases} esac\n')
    python.chmod(0o755)
    command = [SCRIPT, folder / "out"]
    result = subprocess.run(command, env=os.environ | {"PYTHON": str(python)}, capture_output=True)
    return result.returncode, (folder / "python.log").read_text().splitlines()


def test_the_benchmark_comes_first_and_no_failure_stops_a_later_step(tmp_path):
    status, calls = run(tmp_path, "*test_cuda*) exit 1;; *suite.py*) exit 124;;")
    assert status == 1
    assert "cplx_kernels bench" in calls[3]
    assert "cplx_kernels tune" in calls[-1]
    assert any("report.py" in call for call in calls)
    steps = (tmp_path / "out" / "steps.txt").read_text()
    assert "test_cuda.py: FAILED (status 1)" in steps
    assert "suite: FAILED (out of time)" in steps
    assert (tmp_path / "out" / "first-benchmark.txt").read_text().strip() == calls[3]


def test_it_stops_at_once_without_a_gpu(tmp_path):
    status, calls = run(tmp_path, "*is_available*) exit 1;;")
    assert (status, len(calls)) == (1, 1)
