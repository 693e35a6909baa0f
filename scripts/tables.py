"""Writes the manual's tables of figures from the stored results: `python scripts/tables.py`.

A page asks for one with the lines `<!-- table: NAME -->` and `<!-- end -->`. NAME is a function of
SUMMARIES, or a file that bench/stored.py wrote. If there is a NAME-avx2.json too, its ratios become
further columns. `<!-- table: NAME; A; B -->` keeps only the first column and those titled A and B.
"""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from bench import stored  # noqa: E402

RESULTS = ROOT / "docs" / "results" / "cpu-xeon"
PLACE = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
#: Tables that are derived from several results. Each returns what `read` does.
SUMMARIES: dict[str, Callable[[], dict]] = {}


def read(name: str) -> dict:
    table = json.loads((RESULTS / f"{name}.json").read_text())
    if (other := RESULTS / f"{name}-avx2.json").exists():
        held = json.loads(other.read_text())
        rows = {row[0]: row for row in held["rows"]}
        for index, (title, form) in enumerate(held["columns"].items()):
            if form.endswith("x"):
                table["columns"][f"{title}, AVX2"] = form
                for row in table["rows"]:
                    row.append(rows[row[0]][index] if row[0] in rows else None)
    return table


def text_of(request: str) -> str:
    name, *wanted = request.split("; ")
    if name not in SUMMARIES and not (RESULTS / f"{name}.json").exists():
        print(f"{name} has not been measured", file=sys.stderr)
        return ""
    table = SUMMARIES[name]() if name in SUMMARIES else read(name)
    titles = list(table["columns"])
    kept = [0, *map(titles.index, wanted)] if wanted else range(len(titles))
    columns = {titles[i]: table["columns"][titles[i]] for i in kept}
    lines = [stored.line(columns, [row[i] for i in kept]) for row in table["rows"]]
    threads = {"1": "one thread", "2": "two threads"}.get(n := table["machine"]["threads"])
    processor = re.sub(r"\(R\)| Processor| \(family.*", "", table["machine"]["device"])
    source = f"From `{table['command']}`, on {threads or f'{n} threads'} of an {processor}."
    return "\n".join(["", stored.head(columns), *lines, "", source, "", ""])


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    paths = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]
    return {
        path: PLACE.sub(lambda m: m[1] + text_of(m[2]) + m[3], path.read_text()) for path in paths
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
