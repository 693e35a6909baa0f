import gzip
import hashlib
import io
import struct
import tarfile
from dataclasses import replace

import numpy as np
import pytest
import torch

from cplx_mlp import data
from cplx_mlp.data import public

IMAGES = (np.arange(20 * 784) % 251).astype(np.uint8).reshape(20, 28, 28)
LABELS = (np.arange(20) % 10).astype(np.uint8)


def idx(array):
    header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
    return header + array.tobytes()


MNIST = {
    f"{part}-{kind}-ubyte.gz": gzip.compress(idx(array))
    for part in ("train", "t10k")
    for kind, array in (("images-idx3", IMAGES), ("labels-idx1", LABELS))
}


@pytest.fixture
def publish(mirror, monkeypatch):
    """Puts files on the local server, with checksums to match."""
    pytest.importorskip("pooch")

    def publish(files):
        mirror.update(files)
        for key, source in public.SOURCES.items():
            if source.name in files:
                checksum = f"md5:{hashlib.md5(files[source.name]).hexdigest()}"
                monkeypatch.setitem(public.SOURCES, key, replace(source, checksum=checksum))

    return publish


@pytest.fixture
def mnist_folder(tmp_path):
    (tmp_path / "mnist").mkdir()
    for name, content in MNIST.items():
        (tmp_path / "mnist" / name).write_bytes(content)
    return tmp_path / "mnist"


def test_quadrants_are_labelled_by_their_sums():
    dataset = data.load("quadrants")
    assert [len(s.y) for s in (dataset.train, dataset.validation, dataset.test)] == [
        7200,
        800,
        2000,
    ]
    x, y = dataset.train
    assert (x.shape[1], x.real.std().item()) == (25, pytest.approx(0.2, rel=0.01))
    assert (y.bincount() / len(y)).tolist() == pytest.approx([0.2] * 5, abs=0.015)
    total = x.sum(1)
    assert total[y == 4].abs().max() < total[y < 4].abs().min()
    for quadrant, signs in enumerate([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]):
        part = total[y == quadrant]
        assert (torch.complex(part.real.sign(), part.imag.sign()) == signs).all()


def test_real_quadrants_have_three_equal_classes():
    x, y = data.load("quadrants-real").train
    assert (y.bincount() / len(y)).tolist() == pytest.approx([1 / 3] * 3, abs=0.015)
    positive, negative, origin = (x[y == i].sum(1) for i in range(3))
    assert negative.max() < origin.min() < 0 < origin.max() < positive.min()


def test_missing_files_are_downloaded_once(publish, mirror, tmp_path):
    publish(MNIST)
    x, y = data.load("mnist", tmp_path).test
    assert np.array_equal(x, IMAGES.reshape(20, 784))
    assert np.array_equal(y, LABELS)
    mirror.clear()
    assert torch.equal(data.load("mnist", tmp_path).test.x, x)


@pytest.mark.parametrize(("served", "cause"), [({}, "404"), (MNIST, "MD5")])
def test_a_failed_download_is_named_and_leaves_no_file(refusal, mirror, tmp_path, served, cause):
    pytest.importorskip("pooch")
    mirror.update(served)
    line = refusal("train", "--data", "mnist", "--data-dir", tmp_path)
    assert "train-images-idx3-ubyte.gz is missing" in line
    assert cause in line
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "content",
    [
        MNIST["t10k-labels-idx1-ubyte.gz"][:-9],
        b"",
        b"<html>",
        gzip.compress(idx(LABELS)[:-1]),
        gzip.compress(idx(LABELS[:-1])),
        gzip.compress(idx(LABELS + 1)),
        gzip.compress(idx(IMAGES)),
    ],
    ids=["cut", "empty", "html", "short", "too few", "label 10", "images"],
)
def test_a_damaged_file_is_named_and_left_alone(refusal, mnist_folder, content):
    path = mnist_folder / "t10k-labels-idx1-ubyte.gz"
    path.write_bytes(content)
    line = refusal("train", "--data", "mnist", "--data-dir", mnist_folder.parent)
    assert f"{path} is truncated or damaged" in line
    assert path.read_bytes() == content


def test_reuters_is_not_unpickled_unless_it_is_the_published_file(refusal, tmp_path):
    (tmp_path / "reuters").mkdir()
    np.savez(tmp_path / "reuters/reuters.npz", x=np.array([[1], [2, 3]], object), y=[0, 1])
    assert "SHA-256" in refusal("train", "--data", "reuters", "--data-dir", tmp_path)


@pytest.mark.parametrize("classes", [10, 100])
def test_cifar_from_its_archive_or_unpacked(publish, tmp_path, classes):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 3072), np.uint8)
    coarse = [np.full(20, 19, np.uint8)] if classes == 100 else []
    content = np.column_stack([*coarse, LABELS, pixels]).tobytes()
    files = {"bin/train.bin": 20, "bin/test.bin": 20}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name in files:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    publish({f"cifar-{classes}-binary.tar.gz": packed.getvalue()})
    dataset = public._cifar(tmp_path, classes, files)
    assert np.array_equal(dataset.test.x, pixels)
    assert np.array_equal(dataset.test.y, LABELS)

    (path,) = (tmp_path / f"cifar{classes}").iterdir()
    path.write_bytes(packed.getvalue()[:70_000])
    with pytest.raises(ValueError, match=r"binary\.tar\.gz is truncated"):
        public._cifar(tmp_path, classes, files)

    (path.parent / "bin").mkdir()
    for name in files:
        (path.parent / name).write_bytes(content)
    assert public._cifar(tmp_path, classes, files).fingerprint == dataset.fingerprint
    (path.parent / "bin/test.bin").write_bytes(content[: len(content) // 2])
    with pytest.raises(ValueError, match=r"test\.bin is truncated"):
        public._cifar(tmp_path, classes, files)


def test_reuters_is_split_and_numbered_as_keras_does(real_data, monkeypatch):
    monkeypatch.setattr(public, "assemble", lambda name, train, test, *_, **__: (train, test))
    train, test = public.reuters(real_data("reuters"))
    assert (train.x.shape, test.x.shape) == ((8982, 10_000), (2246, 10_000))
    assert train.y[:10].tolist() == [3, 4, 3, 4, 4, 4, 4, 3, 3, 16]
    # Padding and id 3 never occur; the start mark always does, and so may a rare word.
    assert train.x[:, :5].amax(0).tolist() == [0, 1, 1, 0, 1]
