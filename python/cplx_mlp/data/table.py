"""A CSV file as spreadsheets, MATLAB, NumPy and pandas save it: its separator, header and rows."""

import csv
import fnmatch
import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from cplx_mlp.data import cells, limits
from cplx_mlp.data.arrays import USUAL, listed

SUFFIXES = (".csv", ".tsv", ".txt", ".dat")
#: The separator, the header and the decimal mark are judged on this many rows.
_GLANCE = 200


class Table:
    """`hints` are names that mark a row as the header, even if it has numbers too."""

    def __init__(self, path: Path, hints: Collection[str] = ()) -> None:
        self.path = path
        limits.require_room(path, os.path.getsize(path))
        self._separator = max("\t;,| ", key=self._evidence)
        if not self._evidence(self._separator):
            self._separator = ","
        top = list(itertools.islice(self._rows(self._separator), _GLANCE))
        if top and any(top[-1][1][1:]):  # Titles and comments fill the first cell only.
            top = list(itertools.dropwhile(lambda row: not any(row[1][1:]), top))
        first, *rest = [row for _, row in top] or [[""]]
        first = [first[0].lstrip("#% "), *first[1:]]
        self.has_header = _is_header(first, rest, hints)
        if len(top) <= self.has_header:
            raise ValueError(f"{path} has no rows of data")
        self._start, self._width = top[self.has_header][0], len(first)
        body = rest if self.has_header else [first, *rest]
        bare_pairs = self._separator == "," and self._width == 2 and not self.has_header
        if bare_pairs and all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(row)) for row in body):
            raise ValueError(
                f"{path} may be one column with decimal commas, or two columns; "
                "use decimal points, or add a header with two names"
            )
        self._decimal = cells.decimal_mark(path, body, self._separator)
        self._places = self._columns(first if self.has_header else [""] * len(first), body)
        self.names = list(self._places)

    def find(self, role: str, text: str) -> tuple[str, ...]:
        """The columns in a list of names, patterns, numbers from 1, and names of (re, im) pairs."""
        found = []
        for item in [text] if text in self.names else [part.strip() for part in text.split(",")]:
            matches = [item] * (item in self.names) or [
                name
                for name, place in self._places.items()
                if item.lower() in (name.lower(), _stem(name), str(place + 1))
                or fnmatch.fnmatchcase(name.lower(), item.lower())
            ]
            if not matches:
                raise self.lacks(role, repr(item))
            found += matches
        return tuple(dict.fromkeys(found))

    def usual_targets(self) -> tuple[str, ...]:
        found = [name for name in self.names if _stem(name) in USUAL["y"]]
        if len({_stem(name) for name in found}) > 1:
            raise ValueError(f"{self.path} has {listed(found)}; choose the targets with --y")
        return tuple(found)

    def lacks(self, role: str, name: str) -> ValueError:
        return ValueError(
            f"{self.path} has no column {name}, only {listed(self.names)}; "
            f"give --{role} the columns' names or numbers, or a second file"
        )

    def size(self, names: tuple[str, ...]) -> int:
        with self.path.open("rb") as file:
            chunks = iter(lambda: file.read(1 << 20), b"")
            lines = sum(max(chunk.count(b"\n"), chunk.count(b"\r")) for chunk in chunks)
        return limits.size((lines, len(names)), 8)

    def read(self, names: tuple[str, ...]) -> np.ndarray:
        """The columns as numbers, with the (re, im) pairs joined."""
        blocks = [
            cells.numbers(self.path, names, lines, rows, self._decimal)
            for lines, rows in self._blocks(names)
        ]
        return cells.join_pairs(names, np.concatenate(blocks))

    def read_labels(self, name: str) -> np.ndarray:
        """One column: as numbers if that is what it holds, and else as text."""
        found = (text for _, rows in self._blocks((name,)) for (text,) in rows)
        texts = [unicodedata.normalize("NFC", text) for text in found]
        return (
            self.read((name,)) if cells.are_numbers(set(texts), self._decimal) else np.array(texts)
        )

    def _columns(self, header: list[str], body: list[list[str]]) -> dict[str, int]:
        places: dict[str, int] = {}
        for place, name in enumerate(header):
            # pandas and R leave their row numbers unnamed, and some programs end with a separator.
            row_numbers = self.has_header and place == 0
            if not name and (row_numbers or not any("".join(r[place : place + 1]) for r in body)):
                continue
            if places.setdefault(name or f"column {place + 1}", place) != place:
                raise ValueError(f"{self.path} has two columns named {name!r}")
        return places

    def _blocks(self, names: tuple[str, ...]) -> Iterator[tuple[list[int], list[list[str]]]]:
        """Line numbers, and these columns' cells, none of them empty."""
        places = [self._places[name] for name in names]
        rows = itertools.dropwhile(lambda row: row[0] < self._start, self._rows(self._separator))
        while block := list(itertools.islice(rows, max(1, 2**16 // self._width))):
            chosen = []
            for line, row in block:
                if len(row) <= max(places) or any(row[self._width :]):
                    raise ValueError(
                        f"{self.path}, line {line}: {len(row)} cells, where the table has "
                        f"{self._width}"
                    )
                chosen.append(picked := [row[place] for place in places])
                if "" in picked:
                    name = names[picked.index("")]
                    raise ValueError(f"{self.path}, line {line}: {name!r} is empty")
            yield [line for line, _ in block], chosen

    def _rows(self, separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line number."""
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            lines = (line.lstrip("#").strip() for line in file) if separator == " " else file
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
            try:
                for row in reader:
                    if any(row := list(map(str.strip, row))):
                        yield reader.line_num, row
            except UnicodeDecodeError:
                raise ValueError(f"{self.path} is not UTF-8 text; save it as CSV UTF-8") from None
            except csv.Error as error:
                raise ValueError(f"{self.path}, line {reader.line_num}: {error}") from None

    def _evidence(self, separator: str) -> int:
        """How many rows split alike at this separator, or 0 if they are not most of them."""
        try:
            rows = [
                row for _, row in itertools.islice(self._rows(separator, strict=False), _GLANCE)
            ]
        except ValueError:  # The real reading will say why.
            return 0
        width, count = (Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
        if width < 2 or (separator == " " and cells.number(rows[-1][1]) is None):
            return 0
        return count if 2 * count > len(rows) else 0


def _stem(name: str) -> str:
    return cells.stem(name).lower()


def _is_header(first: list[str], rest: list[list[str]], hints: Collection[str]) -> bool:
    words = [(place, cell) for place, cell in enumerate(first) if cell and cells.is_word(cell)]
    if any(row[place : place + 1] == [cell] for place, cell in words for row in rest):
        return False  # It is a label, since other rows have it too.
    named = any(cell in hints or _stem(cell) in USUAL["y"] for cell in first)
    # pandas numbers the columns that have no names.
    counts = [cell for cell in first if cell] == list(map(str, range(sum(map(bool, first)))))
    counted = counts and len(first) > 1 and not all(map(str.isdigit, (rest or [first])[0]))
    return named or counted or len(words) == sum(map(bool, first))
