"""`make gpu`: its runner on stand-in steps, and the commands of its real ones."""

import re
import tarfile
import time

import pytest

from scripts.gpu import run
from scripts.gpu.stages import ROOT, Stage, stages

STAND_INS = {
    "figures": Stage({"bad": "-c 'exit(3)'", "good": "-c 'print(\"2.5x on {device}\")'"}),
    "tests": Stage({"fine": "-c 'print(\"a long log\")'"}, tests=True),
    "slow": Stage({"hangs": "-c 'import time; time.sleep(60)'", "next": "-c pass"}),
}


@pytest.fixture
def make(tmp_path, monkeypatch, capsys):
    """Returns the status, and the steps that ran."""

    def call(*arguments):
        status = run.main([*arguments, "--device", "cpu", "--out", str(tmp_path)])
        return status, re.findall(r"^\w+ (\w+): .* after", capsys.readouterr().out, re.M)

    monkeypatch.setattr(run, "stages", lambda: STAND_INS)
    monkeypatch.setattr(run, "digest", lambda: "abc")
    monkeypatch.setattr(run, "READY", "pass")
    monkeypatch.setattr(run, "INSTALL", "-c pass")
    monkeypatch.setattr(run, "GRACE", 0.1)
    return call


def test_a_failure_stops_nothing_and_what_has_passed_is_not_run_again(make, tmp_path, monkeypatch):
    assert make("tests", "figures") == (1, ["import", "bad", "good", "fine"])
    assert make("figures") == (1, ["import", "bad"])
    assert make("tests") == (0, ["import"])
    monkeypatch.setattr(run, "digest", lambda: "edited")
    assert make("tests") == (0, ["import", "fine"])

    with tarfile.open(tmp_path / "gpu.tar.gz") as archive:
        assert archive.extractfile("steps/tests/fine/output.txt").read() == b"a long log\n"
        summary = archive.extractfile("summary.md").read().decode()
    assert summary == (tmp_path / "summary.md").read_text()
    assert (
        "| figures | bad | FAILED with status 3, but on A rehearsal on the CPU, sources abc"
        in summary
    )
    assert "| slow | next | not run |" in summary
    assert "2.5x on cpu" in summary
    assert "a long log" not in summary


def test_a_stage_ends_in_time_and_the_next_run_starts_with_what_had_no_turn(make, tmp_path):
    start = time.monotonic()
    assert make("slow", "--minutes", "0.05") == (1, ["import", "hangs"])
    assert time.monotonic() - start < 30
    assert "| slow | hangs | OUT OF TIME |" in (tmp_path / "summary.md").read_text()
    assert make("slow", "--minutes", "0.05")[1][:2] == ["import", "next"]


def test_nothing_runs_if_the_package_cannot_be_installed(make, monkeypatch, tmp_path):
    monkeypatch.setattr(run, "READY", "exit('no compiler')")
    assert make() == (1, ["import", "install", "import"])
    assert "no compiler" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize(
    ("stage", "message"), [("tests", "no GPU here: no driver"), ("nope", "unknown stage nope")]
)
def test_refusals(make, monkeypatch, tmp_path, capsys, stage, message):
    monkeypatch.setattr(run, "CARD", "exit('no driver')")
    with pytest.raises(SystemExit, match="2"):
        run.main([stage, "--out", str(tmp_path)])
    assert message in capsys.readouterr().err


def test_the_real_stages_have_figures_first_and_name_files_that_exist():
    *others, last = stages().values()
    kinds = [stage.tests for stage in others]
    assert kinds == sorted(kinds)
    assert all(stage.steps for stage in others)
    commands = " ".join(command for stage in (*others, last) for command in stage.steps.values())
    files = re.findall(r"\S+\.py", commands)
    assert "tests/ops/conv/test_values.py" in files
    assert all((ROOT / file).exists() for file in files)
