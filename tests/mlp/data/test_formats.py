"""Every format, saved as its own programs save it, gives the data set that a clean .npz gives."""

import io
import struct
import zipfile

import h5py
import numpy as np
import pytest
import scipy

from cplx_mlp import data
from cplx_mlp.data import arrays, limits

X = np.random.default_rng(0).normal(size=(30, 2, 3, 2)) @ [1, 1j]
Y = np.array(["ant", "bée", "big cat"])[np.arange(30) % 3]


def seen(path, **options):
    dataset = data.load(str(path), selection=data.Selection(**options))
    return dataset.fingerprint, dataset.encoding.labels, dataset.encoding.layout.shape


@pytest.fixture
def clean(save):
    return seen(save("clean.npz", x=X, y=Y))


def matlab_73(path, **variables):
    """As MATLAB writes v7.3: axes reversed, a compound for complex numbers, and UTF-16 text."""

    def put(group, name, values):
        kind = "double"
        if values.dtype == object:
            refs = [put(file["#refs#"], f"{name}{i}", np.array([v])) for i, v in enumerate(values)]
            kind, values = "cell", np.array([[each.ref] for each in refs], h5py.ref_dtype)
        elif values.dtype.kind == "U":
            width = max(map(len, values))
            kind, values = "char", np.array([[*map(ord, v.ljust(width))] for v in values], "u2")
        elif values.dtype.kind == "c":
            values = values.view([("real", "f8"), ("imag", "f8")])
        item = group.create_dataset(name, data=values.T, compression="gzip")
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("#refs#")
        for name, values in variables.items():
            put(file, name, values)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def matlab_7(path, **variables):
    scipy.io.savemat(path, variables, do_compression=True)


def hdf5(path, **variables):
    with h5py.File(path, "w") as file:
        for name, values in variables.items():
            file[name] = values.astype(object) if values.dtype.kind == "U" else values


@pytest.mark.parametrize("write", [matlab_7, matlab_73])
@pytest.mark.parametrize("y", [Y, Y.astype(object)], ids=["characters", "cells"])
@pytest.mark.parametrize("x", [X, np.moveaxis(X, 0, -1).copy()], ids=["first", "last"])
def test_matlab(tmp_path, clean, write, x, y):
    write(tmp_path / "a.mat", X=x, Y=y, fs=np.array([[8e8]]))
    assert seen(tmp_path / "a.mat") == clean


@pytest.mark.parametrize("write", [matlab_7, matlab_73])
def test_matlabs_columns_of_samples_with_one_hot_or_several_targets(tmp_path, save, write):
    x, classes = X.real.reshape(30, 6), np.arange(30) % 3
    write(tmp_path / "a.mat", x=x.T, t=np.eye(3)[classes].T, two=x[:, :2].T)
    assert seen(tmp_path / "a.mat", y="t", task="classify") == seen(save(x=x, y=classes))
    assert seen(tmp_path / "a.mat", y="two") == seen(save(x=x, y=x[:, :2]))


def test_a_matlab_object_hides_no_other_variable(tmp_path, clean):
    path = tmp_path / "a.mat"
    matlab_7(path, x=X, y=Y, settings={"fs": 1.0})
    opaque = struct.pack("<4I", 6, 8, 17, 0) + struct.pack("<HH4s", 1, 4, b"when")
    with path.open("ab") as file:
        file.write(struct.pack("<2I", 14, len(opaque)) + opaque)
    assert seen(path) == clean
    with pytest.raises(ValueError, match=r"no array when, only .*only MATLAB reads"):
        seen(path, y="when")
    with pytest.raises(ValueError, match="settings is not a plain array"):
        seen(path, x="settings")


def test_hdf5_with_groups_and_pairs_of_integers(tmp_path, clean, save):
    hdf5(tmp_path / "a.h5", **{"radio/samples": X, "radio/kind": Y})
    assert seen(tmp_path / "a.h5", x="/radio/samples", y="radio/kind") == clean
    counts = (100 * X.view(float)).astype("i2")
    hdf5(tmp_path / "b.hdf5", x=counts.view([("I", "i2"), ("Q", "i2")]), labels=Y)
    assert seen(tmp_path / "b.hdf5") == seen(save(x=counts.astype("f4").view("c8"), y=Y))


def test_second_files(tmp_path, clean, save):
    np.save(tmp_path / "samples.npy", np.asfortranarray(X))
    np.save(tmp_path / "kinds.npy", Y)
    (tmp_path / "kinds.csv").write_text("\n".join(Y), "utf-8")
    other = save(kind=Y, unrelated=X)
    for y in (tmp_path / "kinds.npy", tmp_path / "kinds.csv", f"{other}:kind"):
        assert seen(tmp_path / "samples.npy", y=str(y)) == clean
    assert seen(other, x=str(tmp_path / "samples.npy"), y="kind") == clean


@pytest.mark.parametrize("axis", [0, 1, 3, -1, -3])
def test_i_and_q_on_any_axis(save, clean, axis):
    assert seen(save(x=np.stack([X.real, X.imag], axis), y=Y), iq_axis=axis) == clean


@pytest.mark.parametrize(
    ("names", "options"),
    [
        ("x y x_val y_val x_test y_test", {}),
        ("XTrain YTrain XValidation YValidation XTest YTest", {}),
        ("X_TRAIN labels xvalid y_val test_x test_labels", {}),
        ("train/x train/y val/x val/y test/x test/y", {}),
        ("rx_train kind rx_val kind_val rx_test kind_test", {"x": "RX_train", "y": "kind"}),
    ],
)
def test_given_splits_are_found_and_used_whole(tmp_path, names, options):
    rows = slice(18), slice(18, 23), slice(23, 30)
    parts = [each[part] for part in rows for each in (X, Y)]
    hdf5(tmp_path / "a.h5", **dict(zip(names.split(), parts, strict=True)))
    dataset = data.load(str(tmp_path / "a.h5"), selection=data.Selection(**options))
    for split, part in zip((dataset.train, dataset.validation, dataset.test), rows, strict=True):
        assert np.array_equal(split.x, X[part].reshape(-1, 6))
        assert [dataset.encoding.labels[i] for i in split.y] == list(Y[part])


@pytest.mark.parametrize("name", ["values", "interval", "latest", "training"])
def test_a_word_that_only_contains_a_splits_name_has_no_split(name):
    assert arrays.parts(name) == (name, "")


@pytest.mark.parametrize(
    ("variables", "flags", "cause"),
    [
        ({"rx": X, "tx": Y}, "", "no array x, only ['rx', 'tx']"),
        ({"x": X, "tx": Y}, "--y rx", "no array rx, only ['x', 'tx']"),
        ({"x": X, "label": Y, "target": Y}, "", "['label', 'target']; choose one with --y"),
        ({"x": X.real, "y": Y}, "--iq-axis 2", "(30, 2, 3), so its axis 2 does not hold I and Q"),
        ({"x": X, "y": Y, "x_test": abs(X), "y_test": Y}, "", "complex and real"),
        ({"x": X, "y": np.arange(30) / 2}, "--task classify", "y has the value 0.5"),
        ({"x": X, "y": Y}, "--task regress", "numbers are needed"),
        ({"x": X, "y": np.full(30, 0.5)}, "", "every training target is the same"),
        ({"x": X, "y": X[:, 0]}, "--head sigmoid", "--head sigmoid is for classes"),
        ({"y": X}, "", "y cannot be both the samples and the targets"),
        ({"x": X}, "--y absent.npy", "absent.npy: No such file"),
        ({}, "--data quadrants --iq-axis 1", "a file of your own"),
    ],
)
def test_a_choice_that_does_not_fit_gets_one_line(refusal, save, variables, flags, cause):
    assert cause in refusal("train", "--data", save(**variables), *flags.split())


@pytest.mark.parametrize(
    ("write", "name"), [(matlab_7, "a.mat"), (matlab_73, "a.mat"), (hdf5, "a.h5")]
)
def test_a_cut_file_is_named(refusal, tmp_path, write, name):
    write(path := tmp_path / name, y=Y, x=X)
    whole = path.read_bytes()
    for length in (0, 100, len(whole) - 200):
        path.write_bytes(whole[:length])
        assert f"{name} is truncated" in refusal("train", "--data", path)


def test_the_size_limit_holds_before_any_format_is_read(tmp_path, monkeypatch):
    x, y = np.zeros((3000, 6)), np.arange(3000) % 2
    matlab_7(tmp_path / "a.mat", x=x, y=y)
    matlab_73(tmp_path / "b.mat", x=x, y=y)
    hdf5(tmp_path / "c.h5", x=x, y=y)
    np.save(tmp_path / "d.npy", x)
    np.savetxt(tmp_path / "e.csv", np.c_[x, y], "%d", ",", header="a,b,c,d,e,f,y")
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    for reader in ("arrays.ArrayFile", "table.Table"):
        monkeypatch.delattr(f"cplx_mlp.data.{reader}.read")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="the limit is"):
            seen(path, y=f"{tmp_path}/c.h5" if path.suffix == ".npy" else None)


def test_a_negative_size_does_not_get_round_the_limit(refusal, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        for name, shape in (("x", (2**40,)), ("y", (-(2**40),))):
            header = io.BytesIO()
            description = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(header, description)
            archive.writestr(f"{name}.npy", header.getvalue())
    assert "negative size" in refusal("train", "--data", tmp_path / "a.npz")


@pytest.mark.parametrize("kind", ["soft", "hard", "external"])
@pytest.mark.parametrize("group", [False, True])
def test_hdf5_links_are_followed(tmp_path, save, kind, group):
    home = tmp_path / ("b.h5" if kind == "external" else "a.h5")
    hdf5(home, **{"run/x": X[20:], "run/y": Y[20:]})
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["x"], file["label"] = X[:20], Y[:20].astype(object)
        file["labels"], file["loop"], file["lost"] = file["label"], file, h5py.SoftLink("/lost")
        for name, to in (
            {"test": "run"} if group else {"x_test": "run/x", "y_test": "run/y"}
        ).items():
            links = {"soft": h5py.SoftLink(f"/{to}"), "external": h5py.ExternalLink("b.h5", to)}
            file[name] = links.get(kind) or file[to]
    assert seen(tmp_path / "a.h5") == seen(save(x=X[:20], y=Y[:20], x_test=X[20:], y_test=Y[20:]))
    if kind == "external":
        home.unlink()
        with pytest.raises(ValueError, match="test is missing, or links to something missing"):
            seen(tmp_path / "a.h5")


def test_a_virtual_array_needs_all_of_its_sources(tmp_path, clean):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    for name, rows in (("b.h5", slice(15)), ("c.h5", slice(15, 30))):
        hdf5(tmp_path / name, part=X[rows])
        layout[rows] = h5py.VirtualSource(name, "part", X[rows].shape)
    hdf5(path := tmp_path / "a.h5", y=Y)
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset("x", layout)
    assert seen(path) == clean
    hdf5(tmp_path / "c.h5", other=X)
    with pytest.raises(ValueError, match=r"c\.h5: part is missing"):
        seen(path)
    (tmp_path / "c.h5").unlink()
    with pytest.raises(ValueError, match=r"part of x lies in c\.h5, which is missing"):
        seen(path)


@pytest.mark.parametrize("x", [X.real, X, X.real > 0], ids=["real", "complex", "logical"])
@pytest.mark.parametrize("code", ["utf-16le", "utf-32le"])
def test_matlab_73_sparse_matrices_and_wide_characters(tmp_path, x, code):
    matrix = scipy.sparse.csc_array(x.reshape(30, 6) * (X.imag.reshape(30, 6) > 0))
    y = np.array(["é\N{ANT}", "日\N{HONEYBEE}"])[np.arange(30) % 2]
    matlab_7(tmp_path / "a.mat", x=matrix, y=y)
    matlab_73(tmp_path / "b.mat")
    with h5py.File(tmp_path / "b.mat", "a") as file:
        stored = {"c": [("real", "f8"), ("imag", "f8")], "b": "u1", "f": "f8"}[x.dtype.kind]
        file["x/data"] = matrix.data.view(stored)
        file["x/ir"], file["x/jc"] = matrix.indices.astype("u8"), matrix.indptr.astype("u8")
        file["x"].attrs["MATLAB_sparse"] = np.uint64(30)
        file["y"] = np.array(
            [np.frombuffer(v.encode(code), f"<u{int(code[4:6]) // 8}") for v in y]
        ).T
        file["y"].attrs["MATLAB_class"] = np.bytes_("char")
    assert seen(tmp_path / "b.mat") == seen(tmp_path / "a.mat")
