"""A table gives the same data however it was saved, or a line that says what is wrong."""

import csv
import io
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


def same(found, expected):
    return (found.fingerprint, found.encoding.labels) == (
        expected.fingerprint,
        expected.encoding.labels,
    )


def pandas_like(columns, rng):
    separator, decimal = [",.", ";,", "\t.", "\t,", ",,", " .", "|."][rng.integers(7)]

    def cell(value):  # It gives complex numbers points in any case.
        return repr(value).replace(".", decimal) if isinstance(value, float) else value

    index = [[], [""], ["Unnamed: 0"], ["", "Unnamed: 0"]][rng.integers(4)]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerow([*index, *columns])
    for i, row in enumerate(zip(*columns.values(), strict=True)):
        writer.writerow([i] * len(index) + list(map(cell, row)))
    return file.getvalue()


def numpy_like(columns, rng):
    separator, file = str(rng.choice([",", " ", "\t", ";"])), io.StringIO()
    table = np.column_stack([*(columns[name] for name in ("gain", "z", "on")), columns["label"]])
    lines = ["Bench 3, run two", separator.join(columns)][rng.integers(2) :]
    notes = {"header": "\n".join(lines), "footer": str(rng.choice(["", "end"]))}
    np.savetxt(
        file, table, delimiter=separator, comments=str(rng.choice(["# ", "% ", ""])), **notes
    )
    return file.getvalue()


def matlab_like(columns, rng):
    rows = [
        [f"{gain:.15g}", f"{z.real:.15g}{z.imag:+.15g}i", str(int(on)), str(label)]
        for gain, z, on, label in zip(*columns.values(), strict=True)
    ]
    return text([list(columns), *rows], str(rng.choice([",", "\t", ";", "|"])))


def excel_like(columns, rng):
    separator, decimal = [",.", ";,", "\t,"][rng.integers(3)]
    rows = [
        [
            *(f"{v:.15G}".replace(".", decimal) for v in (gain, z.real, z.imag)),
            str(on).upper(),
            label,
        ]
        for gain, z, on, label in zip(*columns.values(), strict=True)
    ]
    rows = [["Bench 3", *[""] * 4], ["gain", "zRe", "zIm", "on", "label"], *rows, [""] * 5]
    return "\ufeff" + text([map(str, row) for row in rows], separator).replace("\n", "\r\n")


@pytest.mark.parametrize("write", [pandas_like, numpy_like, matlab_like, excel_like])
def test_one_table_in_every_dialect(load, save, write):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        count = int(rng.choice([12, 240]))
        gain, real, imaginary = rng.integers(-(2**20), 2**20, (3, count)) / 2**4
        gain[: count - 2] = gain[: count - 2].round()  # The decimal mark may show only late.
        z, on = real + 1j * imaginary, rng.random(count) < 0.5
        words = write is not numpy_like and rng.random() < 0.7
        y = np.array(["16 QAM", "64 QAM", "BPSK"] if words else [-1, 0, 7])[np.arange(count) % 3]
        columns = {"gain": gain, "z": z, "on": on, "label": y}
        content = write({name: values.tolist() for name, values in columns.items()}, rng)
        expected = data.load(str(save(x=np.c_[gain, z, on], y=y)))
        assert same(load(content), expected), content[:300]


WHOLE = np.random.default_rng(0).integers(5, 99, (300, 3)) % [99, 99, 3]


@pytest.mark.parametrize(
    ("first", "names"),
    [("0,1,2", "012"), ("400,410,species", "abc"), ("400,410,species", "012")],
)
def test_a_row_that_may_be_the_header_is_settled_by_a_flag(load, save, first, names):
    content = f"{first}\n" + text([str(a), str(b), names[y]] for a, b, y in WHOLE)
    with pytest.raises(ValueError, match=f"line 1: '{first}' may .* --header or --no-header"):
        load(content, y="3")
    labels = np.array([int(name) if name.isdigit() else name for name in names])
    expected = data.load(str(save(x=WHOLE[:, :2].astype(float), y=labels[WHOLE[:, 2]])))
    assert same(load(content, y="3", dialect=data.Dialect(header=True)), expected)
    kept = load(content, y="3", dialect=data.Dialect(header=False))
    assert sum(len(s.y) for s in (kept.train, kept.validation, kept.test)) == 301


@pytest.mark.parametrize(
    "content",
    [
        "1,2,rare\n" + "3,4,usual\n5,7,usual\n" * 150 + "5,6,rare\n",
        "0.5,0.25,0.75,rare\n" + "3,4,5,usual\n5,7,9,usual\n" * 150 + "5,6,7,usual\n",
    ],
    ids=["its label comes again late", "its numbers are no names"],
)
def test_a_first_sample_of_a_rare_class_is_no_header(load, content):
    found = load(content, y=str(content.split()[0].count(",") + 1))
    assert sum(len(s.y) for s in (found.train, found.validation, found.test)) == 302


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_the_decimal_mark_is_judged_on_every_row(load, mark, other):
    start = "a;y\n" + "2;0\n3;1\n" * 150 + f"1{mark}000;0\n"
    with pytest.raises(ValueError, match=r"line 302: .* --decimal"):
        load(start)
    for decimal, value in ((mark, 1), (other, 1000)):
        found = load(start, dialect=data.Dialect(decimal=decimal))
        assert same(found, load(start.replace(f"1{mark}000", str(value))))
    settled = f"{start}0{mark}5;1\n"
    assert same(load(settled), load(settled.replace(",", ".").replace(";", ",")))


@pytest.mark.parametrize(
    "content",
    [
        "a,b,y\nV,V,-\n{}",
        "# a,b,y\n# V,V,-\n{}# 300 rows\n",
        "# recorded on the bench, run 2\n" * 400 + "a,b,y\n{}",
    ],
    ids=["units", "units in comments", "a long preamble"],
)
def test_lines_around_the_header(load, content):
    rows = text(map(str, row) for row in WHOLE)
    assert same(load(content.format(rows)), load("a,b,y\n" + rows))


def test_a_separator_can_be_named(load):
    found = load(CLEAN.replace(",", ":"), dialect=data.Dialect(separator=":"))
    assert same(found, load(CLEAN))


@pytest.mark.parametrize("y", [WHOLE[:, 2], np.array([*"abc"])[WHOLE[:, 2]], WHOLE[:, 2] / 4])
@pytest.mark.parametrize("header", [",0", ",kind", "0", "kind", ""])
def test_a_pandas_series_as_the_targets(tmp_path, save, y, header):
    rows = [[str(i)] * ("," in header) + [str(value)] for i, value in enumerate(y)]
    (tmp_path / "y.csv").write_text(text([[header], *rows]))
    path = str(save(x=WHOLE[:, :2], y=y))
    found = data.load(path, selection=data.Selection(y=str(tmp_path / "y.csv")))
    assert found.fingerprint == data.load(path).fingerprint


def test_training_begins_with_how_the_file_was_read(command, no_pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [[str(i), str(i), *row[:3], "odd" if i == 5 else row[4]] for i, row in enumerate(PAIRS)]
    content = text([["Unnamed: 0", "n", "Q", "V", "I", "y"], *rows], "\t")
    (tmp_path / "a.csv").write_text(content, "utf-8")
    result = command("train", "--data", "a.csv", "--epochs", 1, "--separator", "tab", "--header")
    first, _, classes = result.out.splitlines()[:3]
    assert first == (
        "a.csv: header on line 1, data from line 2, separator '\\t'; samples ['n', 'Q', 'V', 'I']; "
        "targets ['y']; joined ['I + j Q']; left out ['Unnamed: 0']"
    )
    assert classes.endswith("[('ant', 4), ('big cat', 3), ('bée', 4), ('odd', 1)]")
    counter, lone = result.err.splitlines()
    assert counter.startswith("warning: 'n' counts the rows")
    assert lone.startswith("warning: one sample only of ['odd']")
