"""A CSV file as spreadsheets, MATLAB, NumPy and pandas save it, read by its columns."""

import fnmatch
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cplx_mlp.data import cells, limits, rows
from cplx_mlp.data.arrays import USUAL, listed

SUFFIXES = (".csv", ".tsv", ".txt", ".dat")


class Dialect(NamedTuple):
    """How a table is written. None leaves each to the file."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None


class Table:
    """`hints` are as for `rows.header`. `whole` says that every column will be read."""

    def __init__(self, path: Path, dialect: Dialect, hints: Collection[str], whole: bool) -> None:
        self.path, self._dialect = path, dialect
        limits.require_room(path, path.stat().st_size)
        marks = Counter(dict.fromkeys([*"\t;,| \n\r", "  "], 0))
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                marks.update({mark: chunk.count(mark.encode()) for mark in marks})
        self._lines = max(marks["\n"], marks["\r"])
        fewest_cells = max(marks[" "] - 2 * marks["  "], *(marks[mark] for mark in "\t;,|"))
        limits.require_room(path, 8 * fewest_cells * whole)  # Now, since reading takes long.
        votes = {m: rows.evidence(path, m) for m in "\t;,| " if marks[m] and not dialect.separator}
        best = max(filter(votes.get, votes), key=votes.__getitem__, default=",")
        self._separator = dialect.separator or best
        header, (self._start, first) = rows.header(path, self._separator, hints, dialect.header)
        self.header_line, names = header or (0, [""] * len(first))
        self._width = len(names)
        pairs = (re.fullmatch(r"-?\d+(,\d+)?", ",".join(row)) for _, row in self._body())
        guessed = self._separator == "," and not (header or dialect.separator)
        if guessed and self._width == 2 and all(pairs):
            raise ValueError(
                f"{path} may be one column with decimal commas, or two columns; "
                "pass --separator ';' for one, or --separator , for two"
            )
        self._places = self._columns(names)
        self.names = list(self._places)
        #: pandas gives these names to the row numbers that it finds in a file of its own.
        self.usual = [name for name in self.names if not re.fullmatch(r"Unnamed: 0(\.\d+)?", name)]
        #: What marks a column as the real or the imaginary part of a value.
        self.parts = cells.ANY_PART

    def __str__(self) -> str:
        header = f"header on line {self.header_line}" if self.header_line else "no header"
        return f"{header}, data from line {self._start}, separator {self._separator!r}"

    def expect(self, samples: int) -> None:
        """pandas heads a nameless series with 0, which only the number of samples can tell."""
        (line, first), *second = itertools.islice(self._body(), 2)
        doubtful = first == ["0"] and not self.header_line and self._dialect.header is None
        if doubtful and sum(1 for _ in self._body()) == samples + 1 > 1:
            self.header_line, self._start = line, second[0][0]

    def find(self, role: str, text: str) -> tuple[str, ...]:
        """The columns in a list of names, patterns, numbers from 1, and names of (re, im) pairs."""
        found = []
        for item in [text] if text in self.names else [part.strip() for part in text.split(",")]:
            matches = [item] * (item in self.names) or [
                name
                for name, place in self._places.items()
                if item.lower() in (name.lower(), cells.stem(name).lower(), str(place + 1))
                or fnmatch.fnmatchcase(name.lower(), item.lower())
            ]
            if not matches:
                raise self.lacks(role, repr(item))
            found += matches
        return tuple(dict.fromkeys(found))

    def usual_targets(self) -> tuple[str, ...]:
        for parts in (cells.PART, cells.ANY_PART):
            stems = {name: cells.stem(name, parts).lower() for name in self.names}
            if found := [name for name in self.names if stems[name] in USUAL["y"]]:
                break
        if len({stems[name] for name in found}) > 1:
            raise ValueError(f"{self.path} has {listed(found)}; choose the targets with --y")
        return tuple(found)

    def lacks(self, role: str, name: str) -> ValueError:
        return ValueError(
            f"{self.path} has no column {name}, only {listed(self.names)}; "
            f"give --{role} the columns' names or numbers, or a second file"
        )

    def size(self, names: tuple[str, ...]) -> int:
        return limits.size((self._lines, len(names)), 8)

    def read(self, names: tuple[str, ...]) -> np.ndarray:
        """The columns as numbers, with the (re, im) pairs joined."""
        decimal = self._decimal(names)
        blocks = [cells.numbers(self.path, names, *block, decimal) for block in self._blocks(names)]
        return cells.join_pairs(cells.pairs(names, self.parts), np.concatenate(blocks))

    def read_labels(self, name: str) -> np.ndarray:
        """One column: as numbers if that is what it holds, and else as text."""
        found = (text for _, block in self._blocks((name,)) for (text,) in block)
        texts = [unicodedata.normalize("NFC", text) for text in found]
        numeric = cells.are_numbers(set(texts), self._decimal((name,)))
        return self.read((name,)) if numeric else np.array(texts)

    def _decimal(self, names: tuple[str, ...]) -> str:
        """These columns' decimal mark. If it might separate thousands, other columns may tell."""
        if self._dialect.decimal:
            return self._dialect.decimal
        doubt = None
        for places in ([self._places[name] for name in names], range(self._width)):
            for line, row in self._body():
                for text, mark in cells.marked([row[i] for i in places if i < len(row)]):
                    if not cells.is_grouped(text, mark) or (mark == "." and self._separator != ";"):
                        return mark
                    doubt = doubt or f"line {line}: the {mark!r} in {text!r}"
            if not doubt:
                return "."
        raise ValueError(
            f"{self.path}, {doubt} may be a decimal mark or separate thousands; "
            "pass --decimal . or --decimal ,"
        )

    def _columns(self, header: list[str]) -> dict[str, int]:
        places: dict[str, int] = {}
        for place, name in enumerate(header):
            # pandas and R leave their row numbers unnamed, and some programs end with a separator.
            filled = ("".join(row[place : place + 1]) for _, row in self._body())
            if not name and ((self.header_line and place == 0) or not any(filled)):
                continue
            if places.setdefault(name or f"column {place + 1}", place) != place:
                raise ValueError(f"{self.path} has two columns named {name!r}")
        return places

    def _body(self) -> Iterator[rows.Row]:
        """The rows of data, without comments, or lines of text below the last row."""
        footer: list[rows.Row] = []
        for line, row in rows.split(self.path, self._separator):
            comment = rows.is_comment(row) and not (
                len(row) == self._width and rows.has_numbers(row)
            )
            if line < self._start or comment:
                continue
            footer.append((line, row))
            if line == self._start or len(row) > 1 or self._width == 1 or rows.has_numbers(row):
                yield from footer
                footer.clear()

    def _blocks(self, names: tuple[str, ...]) -> Iterator[tuple[list[int], list[list[str]]]]:
        """Line numbers, and these columns' cells, none of them empty."""
        places, body = [self._places[name] for name in names], self._body()
        group = {".": ",", ",": "."}.get(self._dialect.decimal or "")
        while block := list(itertools.islice(body, max(1, 2**16 // self._width))):
            chosen = []
            for line, row in block:
                if len(row) <= max(places) or any(row[self._width :]):
                    raise ValueError(
                        f"{self.path}, line {line}: {len(row)} cells, where the table has "
                        f"{self._width} (the --separator is {self._separator!r})"
                    )
                if group:
                    row = [c.replace(group, "") if cells.is_grouped(c, group) else c for c in row]
                chosen.append(picked := [row[place] for place in places])
                if "" in picked:
                    name = names[picked.index("")]
                    raise ValueError(f"{self.path}, line {line}: {name!r} is empty")
            yield [line for line, _ in block], chosen
