"""No command loses a file, and none says that it wrote what it did not."""

import errno
import io
import os
import resource
import signal
import stat
import sys
from pathlib import Path

import pytest
import torch

from cplx_mlp import MLP, training

TRAIN = ("train", "--data", "mine.npz", "--epochs", 1, "--hidden", 4)
PREDICT = ("predict", "run", "--data", "mine.npz")


@pytest.fixture(autouse=True)
def _a_run(no_pictures, command, save, blobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(x=blobs[0], y=blobs[1])
    assert command(*TRAIN, "--out", "run").status == 0


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("train", "metrics.json"),
        ("train", "learning.png"),
        ("compare", "weights.png"),
    ],
)
def test_a_users_own_file_is_not_replaced_unasked(refusal, line, name):
    Path("mine").mkdir()
    Path("mine", name).write_text("mine")
    before = everything()
    for out in ("mine", "new/../mine"):
        assert f"{name} exists" in refusal(line, "--data", "mine.npz", "--out", out)
    assert everything() == before


def test_a_second_run_into_one_folder_is_refused_at_once(command, refusal, monkeypatch):
    train, lines = training.train, []

    def meanwhile(*args):
        lines.append(refusal(*TRAIN, "--out", "both", "--overwrite"))
        return train(*args)

    monkeypatch.setattr(training, "train", meanwhile)
    assert command(*TRAIN, "--out", "both").status == 0
    assert lines == ["error: another run is writing to both; choose another --out"]


def test_a_file_that_appears_during_the_run_is_kept(refusal, monkeypatch):
    train = training.train

    def meanwhile(*args):
        Path("late/metrics.json").write_text("mine")
        return train(*args)

    monkeypatch.setattr(training, "train", meanwhile)
    assert "metrics.json: File exists" in refusal(*TRAIN, "--out", "late")
    assert [path.read_text() for path in Path("late").iterdir()] == ["mine"]


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("failing", [2, 4])
def test_a_runs_files_are_all_old_or_all_new(refusal, monkeypatch, call, failing):
    Path("run/learning.png").unlink()
    before, real, calls = everything(), getattr(os, call), iter(range(1, 99))

    def full_disk(*args):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*args)

    monkeypatch.setattr(os, call, full_disk)
    assert "No space left" in refusal(*TRAIN, "--seed", 1, "--out", "run", "--overwrite")
    assert everything() == before


def test_predict_never_overwrites_what_it_reads(refusal, save, blobs):
    save("labels.npz", y=blobs[1])
    Path("link").symlink_to("mine.npz")
    before = everything()
    for out in ("run/model.safetensors", "mine.npz", "labels.npz", "link", "new/../mine.npz"):
        assert "never overwritten" in refusal(
            *PREDICT, "--y", "labels.npz", "--out", out, "--overwrite"
        )
    assert everything() == before


def test_links_pipes_and_modes_are_kept(command):
    expected = command(*PREDICT).out
    Path("private").touch(0o600)
    Path("link").symlink_to("private")
    assert command(*PREDICT, "--out", "link", "--overwrite").status == 0
    assert (Path("link").is_symlink(), Path("private").read_text()) == (True, expected)
    MLP([2, 2]).save("link")
    assert stat.S_IMODE(Path("private").stat().st_mode) == 0o600

    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert command(*PREDICT, "--out", "pipe").status == 0
        assert (Path("pipe").is_fifo(), reader.read()) == (True, expected)


def test_unbuffered_output_that_is_cut_short_is_an_error(refusal, monkeypatch):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with io.TextIOWrapper(io.FileIO("cut", "w"), write_through=True) as unbuffered:
        monkeypatch.setattr(sys, "stdout", unbuffered)
        monkeypatch.setattr(sys, "__stdout__", unbuffered)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
        try:
            line = refusal(*PREDICT)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            monkeypatch.undo()
    assert "File too large" in line


def test_a_name_cannot_drive_the_terminal(refusal):
    assert r"\x1b[2J.npz" in refusal("train", "--data", "\x1b[2J.npz")


def test_a_lack_of_memory_gets_one_line(refusal, monkeypatch):
    monkeypatch.setattr(training, "train", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    assert "out of memory" in refusal(*TRAIN, "--out", "other")


@pytest.mark.parametrize(("call", "replaced"), [("fsync", False), ("rename", True)])
def test_termination_during_a_save_leaves_one_whole_run(command, monkeypatch, call, replaced):
    before, real, deliver, fatal = everything(), getattr(os, call), signal.raise_signal, []

    def raise_signal(number):
        if signal.getsignal(number) == signal.SIG_DFL:  # It would end the tests.
            fatal.append(everything())
        else:
            deliver(number)

    monkeypatch.setattr(signal, "raise_signal", raise_signal)
    monkeypatch.setattr(os, call, lambda *args: (real(*args), raise_signal(signal.SIGTERM)))
    assert command(*TRAIN, "--seed", 1, "--out", "run", "--overwrite").status == 143
    (left,) = fatal
    assert left.keys() == before.keys()
    for name in ("run/model.safetensors", "run/metrics.json"):
        assert (left[Path(name)] != before[Path(name)]) == replaced
