import os

import pytest

from cplx_mlp import files


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("a;=1+1", '"a;=1+1"'),
        ("a\t=1", '"a\t=1"'),
        (" =1", "' =1"),
        ("\x1b[2Jcat\x9b", r"\x1b[2Jcat\x9b"),
        ("-1.5", "-1.5"),
        (-1e-9, "-1e-09"),
    ],
)
def test_text_stays_text(value, cell):
    assert files.csv_text([[value, None]]) == cell + ",\n"


def test_a_new_file_is_never_seen_empty(tmp_path, monkeypatch):
    """The ranks of a study read each other's files without a lock."""
    replace, seen = os.replace, []
    monkeypatch.setattr(os, "replace", lambda a, b: (seen.append(b.exists()), replace(a, b)))
    files.write_whole(tmp_path / "run.json", "{}")
    assert (seen, (tmp_path / "run.json").read_text()) == ([False], "{}")
