"""Writes the manual's tables of figures from the stored results: `python scripts/tables.py`.

A page asks for one with the lines `<!-- table: NAME -->` and `<!-- end -->`. NAME is one of
summaries.py, or a file that bench/stored.py wrote. `<!-- table: NAME; A; B -->` keeps only the
first column and those titled A and B.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from bench import stored  # noqa: E402
from scripts.summaries import SUMMARIES, load  # noqa: E402

PLACE = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def text_of(request: str) -> str:
    name, *wanted = request.split("; ")
    table = SUMMARIES[name]() if name in SUMMARIES else load(name)
    titles = list(table["columns"])
    kept = [0, *map(titles.index, wanted)] if wanted else range(len(titles))
    columns = {titles[i]: table["columns"][titles[i]] for i in kept}
    lines = [stored.line(columns, [row[i] for i in kept]) for row in table["rows"]]
    threads = {"1": "one thread", "2": "two threads"}.get(n := table["machine"]["threads"])
    processor = table["machine"]["device"].replace("(family 25)", "(Zen 3)")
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
