import re
from pathlib import Path

import pytest

import cplx_kernels as ck

DOCS = Path(__file__).parents[2] / "docs"


def test_the_reference_lists_exactly_the_public_names():
    public = set(ck.__all__)
    for name in ("init", "nn", "optim", "reference"):
        public = public - {name} | {f"{name}.{member}" for member in getattr(ck, name).__all__}
    assert set(re.findall(r"`ck\.([\w.]+)", (DOCS / "api.md").read_text("utf-8"))) == public


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_migration_page_runs_and_prints_what_it_shows(peer, capsys):
    peer("complexPyTorch.ComplexLinear")
    page = (DOCS / "migrating.md").read_text("utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert f"```\n{capsys.readouterr().out}```" in page
