"""The manual's code runs, and prints what its page shows."""

import contextlib
import io
import re
from pathlib import Path

import pytest

from cplx_kernels._adapt import table
from scripts import tables
from tests.adapt.conftest import peer  # noqa: F401

ROOT = Path(__file__).parents[1]
#: Each page, with a class of the other library that its code needs.
PAGES = {
    "README.md": None,
    "docs/accelerate.md": "torchcvnn.Cardioid",
    "docs/compile.md": None,
    "docs/migrating.md": "complexPyTorch.ComplexLinear",
    "docs/sequences.md": None,
    "docs/shipping.md": None,
    "docs/tutorial.md": None,
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs_and_prints_what_it_shows(page, peer, tmp_path, monkeypatch):  # noqa: F811
    """What a Python block prints must stand in the next block, which has no language."""
    if PAGES[page]:
        peer(PAGES[page])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(table, "_ADAPTERS", dict(table._ADAPTERS))
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text("utf-8"), re.M | re.S)
    assert "python" in dict(blocks)
    names = {}
    for (language, code), (after, shown) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, names)
            assert printed.getvalue() == ("" if after else shown)


def test_the_tables_are_those_of_the_stored_results():
    stale = [path.name for path, text in tables.pages().items() if text != path.read_text()]
    assert not stale, "run python scripts/tables.py"
