import io
import zipfile

import numpy as np
import pytest
import torch

from cplx_mlp import data
from cplx_mlp.data import npz


def as_the_model_sees_it(path):
    return data.load(str(path)).scaled(torch.complex64, torch.device("cpu"))


@pytest.mark.parametrize(
    "change",
    [
        *(
            lambda x, t=t: x.astype(t)
            for t in ("u1", "i2", "u4", "u8", "i8", "f2", "f8", "g", ">f4")
        ),
        np.asfortranarray,
        lambda x: x.reshape(-1, 2, 3),
        lambda x: np.asfortranarray(x.reshape(-1, 1, 3, 2)),
        lambda x: x.astype(float) + 2.0**40,
        lambda x: x.astype(float) * 1e-60,
        lambda x: x.astype(float) * 1e60,
    ],
)
def test_any_dtype_order_shape_or_unit_of_x(save, blobs, change):
    x, y = blobs
    expected = as_the_model_sees_it(save(x=x, y=y))
    found = as_the_model_sees_it(save(x=change(x), y=y))
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (np.array(["ant", "bée", "cat"]), ("ant", "bée", "cat")),
        (np.array([b"ant", "bée".encode(), b"cat"]), ("ant", "bée", "cat")),
        (np.array([-1, 7, 10**12]), (-1, 7, 10**12)),
        (np.array([1, 2, 5], np.float16), (1, 2, 5)),
        (np.array([[1.0], [2.0], [5.0]]), (1, 2, 5)),
        (np.array([1, 2, 5], ">u2"), (1, 2, 5)),
    ],
)
def test_any_kind_of_label(save, blobs, names, labels):
    x, y = blobs
    expected = as_the_model_sees_it(save(x=x, y=y))
    path = save(x=x, y=names[y])
    assert repr(data.load(str(path)).encoding.labels) == repr(labels)
    torch.testing.assert_close(as_the_model_sees_it(path), expected, atol=0, rtol=0)


@pytest.mark.parametrize("dtype", ["c8", "c16", ">c8", "G"])
def test_complex_data_is_standardised_and_paired_for_the_twin(save, blobs, dtype):
    x, y = blobs
    dataset = data.load(str(save(x=(x + 1j * x[:, ::-1]).astype(dtype), y=y)))
    z, pairs = (
        dataset.scaled(kind, torch.device("cpu"))[0].x for kind in (torch.complex64, torch.float32)
    )
    assert z.mean(0).abs().max() < 1e-6
    torch.testing.assert_close(z.abs().square().mean(0), torch.ones(6))
    assert torch.equal(torch.complex(pairs[:, ::2], pairs[:, 1::2]), z)


def test_constant_and_rare_features_are_not_blown_up(save):
    x = np.full((2000, 2), 0.1)
    x[:5, 1] = 7
    train, *_ = as_the_model_sees_it(save(x=x, y=np.arange(2000) % 2))
    assert train.x.abs().amax(0).tolist() == pytest.approx([0, 10])


def test_splits_of_sorted_data_are_disjoint_and_balanced(save):
    y = np.repeat([0, 1, 2], [500, 499, 1])
    dataset = data.load(str(save(x=np.arange(1000), y=y)))
    splits = (dataset.train, dataset.validation, dataset.test)
    assert sorted(torch.cat([split.x for split in splits]).flatten().tolist()) == list(range(1000))
    assert [split.y.bincount().tolist() for split in splits] == [
        [360, 359, 1],
        [40, 40],
        [100, 100],
    ]


def test_a_given_test_split_is_kept_whole_and_out_of_the_scaling(save, blobs):
    x, y = blobs
    near, far = (
        data.load(str(save(x=x, y=y, x_test=x[:4].reshape(4, 2, 3) + shift, y_test=[2.0, 2, 1, 2])))
        for shift in (0, 100)
    )
    assert near.test.y.tolist() == [2, 2, 1, 2]
    assert near.encoding == far.encoding
    assert near.fingerprint != far.fingerprint


X, Y = np.arange(48.0).reshape(8, 2, 3), np.arange(8) % 2


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"z": X, "y": Y}, "no array x, only ['z', 'y']"),
        ({"x": X, "y": Y[:7]}, "x has 8 samples (its first axis) but y has 7"),
        ({"x": np.where(X == 20, np.nan, X), "y": Y}, "x has a NaN in sample 3"),
        ({"x": np.where(X == 0, complex(0, np.inf), X), "y": Y}, "x has an infinite value"),
        ({"x": X * 1e300, "y": Y}, "too large"),
        ({"x": X, "y": np.where(Y, np.nan, 0)}, "y has a NaN in sample 1"),
        ({"x": X, "y": np.eye(2)[Y]}, "argmax"),
        ({"x": X, "y": ["a\nb"] * 8}, "one class only"),
        ({"x": X, "y": np.arange(8)}, "too few samples"),
        ({"x": np.arange(10_001), "y": np.arange(10_001)}, "10,001 classes"),
        ({"x": X, "y": Y.astype(object)}, "y holds pickled objects"),
        ({"x": X.astype(str), "y": Y}, "numbers are needed"),
        ({"x": X[:0], "y": Y[:0]}, "x has shape (0, 2, 3)"),
        ({"x": X * 0, "y": Y}, "every training sample is the same"),
        ({"x": X, "y": Y, "x_test": X}, "x_test but no y_test"),
        ({"x": X, "y": Y, "x_test": X[:, 0], "y_test": Y}, "(2, 3) in x but (3,) in x_test"),
        ({"x": X, "y": Y, "x_test": X.swapaxes(1, 2), "y_test": Y}, "but (3, 2) in x_test"),
        ({"x": X, "y": Y, "x_test": X, "y_test": Y + 1}, "y_test has the label 2"),
    ],
)
def test_unusable_data_gets_one_line(refusal, save, tmp_path, arrays, cause):
    line = refusal("train", "--data", save(**arrays), "--out", tmp_path / "run")
    assert "mine.npz" in line
    assert cause in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "spoil", [lambda b: b[:-40], lambda b: b"", lambda b: b.replace(b"@", b"A")]
)
def test_damaged_file_gets_one_line(refusal, save, spoil):
    path = save(x=X, y=Y)
    path.write_bytes(spoil(path.read_bytes()))
    assert "mine.npz is truncated, or not an .npz" in refusal("train", "--data", path)


def test_size_limit_is_judged_from_the_header_alone(refusal, tmp_path):
    header = io.BytesIO()
    shape = (npz.MAX_BYTES // 8, 2)
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.writestr("y.npy", header.getvalue())
    line = refusal("train", "--data", tmp_path / "big.npz")
    assert "needs 4.00 GiB in memory; the limit is 2 GiB" in line


def test_no_flipped_bit_in_the_headers_gives_other_data_or_a_traceback(save):
    x = np.random.default_rng(0).random((700, 3))
    path = save(x=x)
    whole, refusals = path.read_bytes(), []
    for position in [*range(130), *range(-80, 0)]:
        damaged = bytearray(whole)
        damaged[position] ^= 1
        path.write_bytes(damaged)
        try:
            assert np.array_equal(npz.read(path, ("x",))["x"], x)
        except ValueError as error:
            refusals.append(str(error))
    assert refusals
    assert all(line.startswith(str(path)) for line in refusals)
