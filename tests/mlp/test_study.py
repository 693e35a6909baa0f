import csv
import itertools
import json
import subprocess
import sys

import pytest

from cplx_mlp import training
from cplx_mlp.study import findings, paper, tables


@pytest.fixture
def arguments(save, blobs, tmp_path):
    """A grid of four cells."""
    path = save("a|b*$x$.npz", x=blobs[0], y=blobs[1])
    grid = ["--experiment", "1", "--k", "0", "--activation", "relu,abs", "--epochs", "1"]
    return ["study", "--data", str(path), *grid, "--out", str(tmp_path)]


@pytest.fixture
def started(monkeypatch):
    """The settings of every run that starts."""
    calls, train = [], training.train

    def spy(data, settings, *rest):
        calls.append(settings)
        return train(data, settings, *rest)

    monkeypatch.setattr(training, "train", spy)
    return calls


def results(folder):
    return list(csv.DictReader((folder / "results.csv").read_text().splitlines()))


def test_reported_figures():
    assert paper.reported(1, "mnist", 8, "tanh", real=False) == 0.1596
    assert paper.reported(2, "cifar100", 0, "identity", real=True) == 0.2807
    assert paper.reported(2, "mnist", 4, "abs2", real=True) is None
    cells = itertools.product((1, 2), paper.DATA_SETS, paper.DEPTHS, paper.ACTIVATIONS)
    assert sum(paper.reported(*cell, real=False) is not None for cell in cells) == 160


def test_an_interrupted_study_loses_only_the_run_under_way(
    command, arguments, started, tmp_path, monkeypatch
):
    spy = training.train

    def interrupt_the_third(*args):
        if len(started) == 2:
            raise KeyboardInterrupt
        return spy(*args)

    with monkeypatch.context() as patch:
        patch.setattr(training, "train", interrupt_the_third)
        assert command(*arguments).status == 130
    assert "2 runs to do, 2 already stored" in command(*arguments).out
    assert len(started) == len(set(started)) == len(results(tmp_path)) == 4
    assert "a\\|b\\*\\$x\\$.npz" in (tmp_path / "tables.md").read_text()
    for name in ("accuracy.png", "weights.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_other_settings_or_data_make_another_run(
    command, arguments, started, save, blobs, tmp_path, monkeypatch
):
    monkeypatch.setattr("cplx_mlp.plots.save", lambda *_: None)
    one_cell = [*arguments, "--activation", "relu", "--models", "complex"]
    changes = ["", "--epochs 2", "--recipe paper", "--batch-size 9", "--head sigmoid", "--seeds 2"]
    for change in changes:
        command(*one_cell, *change.split())
    save("a|b*$x$.npz", x=blobs[0] + 1, y=blobs[1])
    command(*one_cell)
    assert len(started) == len(results(tmp_path)) == 7
    text = (tmp_path / "tables.md").read_text()
    assert (text.count("| 0 | relu |"), text.count("best of 2")) == (6, 1)


def test_the_papers_protocol_is_one_flag(command, monkeypatch, tmp_path):
    jobs = []
    monkeypatch.setattr("cplx_mlp.cli.study._work_through", lambda given, *_: jobs.extend(given))
    command("study", "--data", "quadrants", "--paper-protocol", "--out", tmp_path)
    assert len(jobs) == 2 * 4 * 5 * 2 * 10
    assert {job.settings.epochs for job in jobs} == {100}


@pytest.mark.parametrize(
    ("content", "cause"), [("{", "is damaged"), (json.dumps({"format_version": 2}), "upgrade")]
)
def test_an_unreadable_record_is_named_before_any_work(
    refusal, arguments, started, tmp_path, content, cause
):
    path = tmp_path / "runs" / f"{'0' * 20}.json"
    path.parent.mkdir()
    path.write_text(content)
    line = refusal(*arguments)
    assert str(path) in line
    assert cause in line
    assert not started


def test_a_users_own_table_is_not_taken_for_a_studys(refusal, arguments, started, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert "results.csv exists" in refusal(*arguments)
    assert ((tmp_path / "results.csv").read_text(), started) == ("mine", [])


def test_a_cell_shows_mean_spread_best_and_failures():
    def cell(*scores):
        return tables.summary(
            [{"metrics": {"test_accuracy": s, "failure": None if s else "inf"}} for s in scores]
        )

    assert cell(0.5) == "0.5000"
    assert cell(None) == "1 of 1 failed"
    assert cell(0.5, 0.7, None, 0.9) == "0.7000 ± 0.2000, best of 3: 0.9000, 1 of 4 failed"


def test_ranks_of_torchrun_share_the_grid(arguments, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*torchrun, *loopback, "-m", "cplx_mlp", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for rank in range(2):
        assert f"rank {rank}: 2 runs to do" in done.stdout
    assert len(results(tmp_path)) == 4


def test_a_linear_real_regression_has_no_use_for_imaginary_parts():
    before, after, error = findings.regress(None, real_start=False, seed=0, steps=2000)
    assert after < 0.01 * before
    assert error < 1e-3


def test_findings_give_both_tables_and_plots(tmp_path, capsys):
    findings.main(tmp_path, seeds=2, epochs=1, steps=2)
    rows = capsys.readouterr().out.splitlines()
    assert sum(row.startswith("| `quadrants") for row in rows) == 4
    assert sum("| real | 0 | 0 |" in row for row in rows) == 3
    assert len(list(tmp_path.glob("synthetic-*.png"))) == 2
