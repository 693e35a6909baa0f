import re
from pathlib import Path

from cplx_kernels.acceleration import table


def test_the_page_runs_and_prints_what_it_shows(peer, capsys, monkeypatch):
    peer("torchcvnn.Cardioid")
    monkeypatch.setattr(table, "_ADAPTERS", dict(table._ADAPTERS))
    page = (Path(__file__).parents[2] / "docs" / "accelerate.md").read_text("utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert f"```\n{capsys.readouterr().out}```" in page
