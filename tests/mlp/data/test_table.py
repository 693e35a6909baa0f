"""A table gives the same data however it was saved, or a line that says what is wrong."""

import unicodedata

import numpy as np
import pytest

from cplx_mlp import data
from cplx_mlp.data import cells

Z = (np.random.default_rng(0).normal(size=(12, 2, 2)) * 100).round() @ [1, 1j] / 8
Y = np.array(["ant", "bée", "big cat"])[np.arange(12) % 3]
PAIRS = [[*map(str, z.view(float)), label] for z, label in zip(Z, Y, strict=True)]
HEADER = ["a_re", "a_im", "b_re", "b_im", "label"]


def text(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def written(form):
    rows = [[*(form.format(v.real, v.imag) for v in z), y] for z, y in zip(Z, Y, strict=True)]
    return text([["a", "b", "Y"], *rows])


CLEAN = text([HEADER, *PAIRS])


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "a.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return data.load(str(path), selection=data.Selection(**options))

    return load


FORMS = {
    "pairs": (CLEAN, {}),
    "python": (written("{}{:+}j"), {}),
    "numpy": (written(" ({:.18e}{:+.18e}j)"), {}),
    "matlab": (written("{}{:+}i"), {}),
    "matlab's display": (written("{} + {}i").replace("+ -", "- "), {}),
    "excel": ("\ufeff" + CLEAN.replace("\n", "\r\n") + ",,,,\r\n", {}),
    "old mac": (CLEAN.replace("\n", "\r"), {}),
    "decimal commas": ("sep=;\n" + text([HEADER, *PAIRS], ";").replace(".", ","), {}),
    "tabs": (text([HEADER, *PAIRS], "\t"), {}),
    "quotes": (text([[f'"{cell}"' for cell in row] for row in [HEADER, *PAIRS]], ", "), {}),
    "title": ("Bench 3,,,,\n\n" + CLEAN.replace("\n", ",\n"), {}),
    "comment": ("# " + CLEAN, {}),
    "row numbers": (text([["", *HEADER], *([str(i), *r] for i, r in enumerate(PAIRS))]), {}),
    "typography": (unicodedata.normalize("NFD", CLEAN).replace("-", "\N{MINUS SIGN}"), {}),
    "I then Q": (
        text(
            [["I1", "I2", "Q1", "Q2", "class"], *([r[i] for i in (0, 2, 1, 3, 4)] for r in PAIRS)]
        ),
        {},
    ),
    "no header": (text(PAIRS), {"y": "5", "iq_axis": 1}),
    "numeric header": (text([["4", "8", "9", "12", "kind"], *PAIRS]), {"y": "kind", "iq_axis": -1}),
    "pandas' header": (text([list("01234"), *PAIRS]), {"y": "4", "iq_axis": 1}),
    "chosen": (text([["id", *HEADER], *(["n", *row] for row in PAIRS)]), {"x": "a,b_*"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_data(load, save, form):
    content, options = FORMS[form]
    found, expected = load(content, **options), data.load(str(save(x=Z, y=Y)))
    assert found.fingerprint == expected.fingerprint
    assert found.encoding.labels == expected.encoding.labels


def test_savetxt_with_blanks(tmp_path, save):
    np.savetxt(tmp_path / "a.txt", np.c_[Z.view(float), Z.real[:, 0]], header="a b c d y")
    expected = data.load(str(save(x=Z.view(float), y=Z.real[:, 0])))
    assert data.load(str(tmp_path / "a.txt")).fingerprint == expected.fingerprint


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["1", "2.0", "3e0"], (1, 2, 3)),
        (["007", "07", "7"], ("007", "07", "7")),
        (["1", "2", "other"], ("1", "2", "other")),
        (["i", "j", "y"], ("i", "j", "y")),
        (["EU", "NA", "nan"], ("EU", "NA", "nan")),
    ],
)
def test_labels_keep_their_meaning_without_a_header(load, names, labels):
    dataset = load(text([*row[:4], names[(i + 2) % 3]] for i, row in enumerate(PAIRS)), y="5")
    assert repr(dataset.encoding.labels) == repr(labels)
    assert sum(len(s.y) for s in (dataset.train, dataset.validation, dataset.test)) == 12


def test_a_pair_of_columns_is_one_target_under_its_name(load):
    dataset = load(text(row[:4] for row in [HEADER, *PAIRS]), y="b")
    assert str(dataset).endswith("of 1 complex value; 1 complex target")
    assert dataset.encoding.labels == ("b",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("a,y\n", "no rows"),
        ("a,b\n1,2\n", "no column y or label, only ['a', 'b']"),
        ("a,a,y\n1,2,3\n", "two columns named 'a'"),
        ("a,y,label\n1,2,3\n", "['y', 'label']; choose"),
        ("a,y\n1,0\n\n,1\n", "line 4: 'a' is empty"),
        ("a,y\n1,0\n2,1\n3,0,4\n", "line 4: 3 cells"),
        ("a,y\n1,0\n2,1\n3\n", "line 4: 1 cells"),
        ("a,y\n1,0\n#DIV/0!,1\n", "line 3: 'a' has '#DIV/0!'"),
        ("a,y\n1,0\nNaN,1\n", "line 3: 'a' has 'NaN'"),
        ("a,y\n1,0\n(2.5),1\n", "line 3: 'a' has '(2.5)'"),
        ("a,y\n1,0\n2,1\n3,NA\n", "line 4: 'y' has 'NA'"),
        ("a,y\n1,0.5\n2,1.5\n3,o.5\n", "line 4: 'y' has 'o.5'"),
        ("a;y\n1,234;0\n12;1\n", "',' in '1,234' may be a decimal mark"),
        ("a;y\n1.234;0\n12;1\n", "'.' in '1.234' may be a decimal mark"),
        ("a;y\n1,5;0\n1.234,5;1\n", "line 3: 'a' has '1.234,5'"),
        ("y\n1,5\n2,25\n-3,5\n", "may be one column with decimal commas"),
        ('a,y\n1,"ant\n2,bee\n', "line 3: unexpected end"),
        (CLEAN.encode("cp1252"), "save it as CSV UTF-8"),
        (CLEAN.encode("utf-16"), "save it as CSV UTF-8"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_doubtful_table_gets_a_line_that_names_the_cause(load, content, cause):
    with pytest.raises(ValueError, match=r"a\.csv") as error:
        load(content)
    assert cause in str(error.value)


def test_any_complex_number_survives_being_written():
    rng = np.random.default_rng(0)
    for z in (rng.normal(size=(200, 2)) * 10.0 ** rng.integers(-30, 30, (200, 2))) @ [1, 1j]:
        written = repr(complex(z))
        assert cells.number(written) == cells.number(written.replace("j", "i")) == z
        assert cells.number(written.strip("()").replace(".", ","), ",") == z
