"""Readers for MNIST, Reuters and CIFAR, in the formats in which they are published."""

import gzip
import hashlib
import io
import math
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cplx_mlp.data.dataset import Dataset, Split, assemble
from cplx_mlp.data.download import Source, fetch

_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist/"
_CIFAR = "https://www.cs.toronto.edu/~kriz/"
SOURCES = {
    "mnist/train-images": Source(
        _MNIST + "train-images-idx3-ubyte.gz", "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873"
    ),
    "mnist/train-labels": Source(
        _MNIST + "train-labels-idx1-ubyte.gz", "md5:d53e105ee54ea40749a09fcbcd1e9432"
    ),
    "mnist/t10k-images": Source(
        _MNIST + "t10k-images-idx3-ubyte.gz", "md5:9fb629c4189551a2d022fa330f9573f3"
    ),
    "mnist/t10k-labels": Source(
        _MNIST + "t10k-labels-idx1-ubyte.gz", "md5:ec29112dd5afa0611ce80d1b7f02629c"
    ),
    "reuters": Source(
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/reuters.npz",
        "sha256:d6586e694ee56d7a4e65172e12b3e987c03096cb01eab99753921ef915959916",
    ),
    "cifar10": Source(_CIFAR + "cifar-10-binary.tar.gz", "md5:c32a1d4ab5d03f1284b67883e8d87530"),
    "cifar100": Source(_CIFAR + "cifar-100-binary.tar.gz", "md5:03b5dce01913d631647c71ecec9e9cb8"),
}

_REUTERS_WORDS, _REUTERS_TRAIN, _REUTERS_TOPICS = 10_000, 8_982, 46
_CIFAR_PIXELS = 3 * 32 * 32
_UNPACKING_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error, tarfile.TarError)


def mnist(data_dir: Path) -> Dataset:
    """Pixels divided by 255."""
    splits = []
    for part in ("train", "t10k"):
        image_file = fetch(SOURCES[f"mnist/{part}-images"], data_dir / "mnist")
        images = _read_idx(image_file, item=(28, 28))
        label_file = fetch(SOURCES[f"mnist/{part}-labels"], data_dir / "mnist")
        labels = _read_idx(label_file, item=())
        if len(images) != len(labels):
            raise _damaged(label_file, f"{len(labels)} labels for {len(images)} images")
        splits.append(Split(images.flatten(1), _classes(label_file, labels, 10)))
    return assemble("mnist", splits[0], splits[1], tuple(range(10)), scale=255.0)


def reuters(data_dir: Path) -> Dataset:
    """Keras's split and vocabulary, as a bag of 10,000 words that are present or not."""
    source = SOURCES["reuters"]
    path = fetch(source, data_dir / "reuters")
    content = path.read_bytes()
    # The file holds a pickle, which can run code: open only the very bytes that were checked.
    if f"sha256:{hashlib.sha256(content).hexdigest()}" != source.checksum:
        raise _damaged(path, "its SHA-256 is not the published one")
    with np.load(io.BytesIO(content), allow_pickle=True) as arrays:
        wires, topics = arrays["x"], arrays["y"]
    order = np.random.RandomState(113).permutation(len(wires))
    bags = np.zeros((len(wires), _REUTERS_WORDS), np.uint8)
    bags[:, 1] = 1  # Ids 0-2 stand for padding, the start of a text, and a rare word.
    for bag, wire in zip(bags, wires[order], strict=True):
        ids = np.asarray(wire) + 3
        bag[np.where(ids < _REUTERS_WORDS, ids, 2)] = 1
    x, y = torch.from_numpy(bags), torch.from_numpy(topics[order]).long()
    train = Split(x[:_REUTERS_TRAIN], y[:_REUTERS_TRAIN])
    test = Split(x[_REUTERS_TRAIN:], y[_REUTERS_TRAIN:])
    return assemble("reuters", train, test, tuple(range(_REUTERS_TOPICS)), scale=1.0)


def cifar10(data_dir: Path) -> Dataset:
    """Planar RGB, standardised by feature."""
    files = {f"cifar-10-batches-bin/data_batch_{i}.bin": 10_000 for i in range(1, 6)}
    return _cifar(data_dir, 10, files | {"cifar-10-batches-bin/test_batch.bin": 10_000})


def cifar100(data_dir: Path) -> Dataset:
    """Planar RGB, standardised by feature, with the fine labels."""
    files = {"cifar-100-binary/train.bin": 50_000, "cifar-100-binary/test.bin": 10_000}
    return _cifar(data_dir, 100, files)


def _cifar(data_dir: Path, classes: int, files: dict[str, int]) -> Dataset:
    """`files` gives each file's number of images, and ends with the test file."""
    name = f"cifar{classes}"
    label_bytes = 1 if classes == 10 else 2
    record = label_bytes + _CIFAR_PIXELS
    parts = []
    for file, (path, content) in _cifar_files(data_dir / name, SOURCES[name], list(files)).items():
        if len(content) != files[file] * record:
            raise _damaged(path, f"{len(content)} bytes where {files[file] * record} are needed")
        records = torch.frombuffer(bytearray(content), dtype=torch.uint8).view(-1, record)
        labels = _classes(path, records[:, label_bytes - 1], classes)
        parts.append(Split(records[:, label_bytes:], labels))
    *train, test = parts
    x, y = torch.cat([part.x for part in train]), torch.cat([part.y for part in train])
    return assemble(name, Split(x, y), test, tuple(range(classes)))


def _cifar_files(folder: Path, source: Source, names: list[str]) -> dict[str, tuple[Path, bytes]]:
    """Each file's place and bytes: unpacked on disk if they are, else straight from the archive."""
    present = [(folder / name).exists() for name in names]
    if all(present) or (any(present) and not (folder / source.name).exists()):
        return {name: (folder / name, (folder / name).read_bytes()) for name in names}
    path = fetch(source, folder)
    found = {}
    try:
        with tarfile.open(path, "r|gz") as archive:
            for member in archive:
                if member.name in names and (file := archive.extractfile(member)):
                    found[member.name] = file.read()
    except _UNPACKING_ERRORS as error:
        raise _damaged(path, str(error)) from error
    if missing := [name for name in names if name not in found]:
        raise _damaged(path, f"it lacks {missing[0]}")
    return {name: (path, found[name]) for name in names}


def _read_idx(path: Path, item: tuple[int, ...]) -> Tensor:
    """An IDX file of unsigned bytes, as (n, *item)."""
    try:
        content = gzip.decompress(path.read_bytes())
    except _UNPACKING_ERRORS as error:
        raise _damaged(path, str(error)) from error
    header = struct.Struct(f">{2 + len(item)}I")
    if len(content) <= header.size:
        raise _damaged(path, "it holds no data")
    magic, count, *shape = header.unpack_from(content)
    if magic != 0x801 + len(item) or tuple(shape) != item:
        raise _damaged(path, f"its header is not that of MNIST's {'images' if item else 'labels'}")
    if len(content) != (needed := header.size + count * math.prod(item)):
        raise _damaged(path, f"{len(content)} bytes where {needed} are needed")
    values = torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=header.size)
    return values.view(count, *item)


def _classes(path: Path, labels: Tensor, classes: int) -> Tensor:
    if (largest := int(labels.max())) >= classes:
        raise _damaged(path, f"a label of {largest} where there are {classes} classes")
    return labels.long()


def _damaged(path: Path, cause: str) -> ValueError:
    return ValueError(f"{path} is truncated or damaged ({cause}); replace it, or delete it")
