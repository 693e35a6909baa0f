"""The rows of a text table: where its cells part, and which row names the columns."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from cplx_mlp.data import cells
from cplx_mlp.data.arrays import USUAL

#: A line's number, and its cells.
Row = tuple[int, list[str]]


def split(path: Path, separator: str, *, strict: bool = True) -> Iterator[Row]:
    """Each row that is not blank."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = map(str.strip, file) if separator == " " else file
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        try:
            for row in reader:
                if separator == " " and row[:1] in (["#"], ["%"]):  # The mark is no cell.
                    row[:2] = [" ".join(row[:2])]
                if any(row := list(map(str.strip, row))):
                    yield reader.line_num, row
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
        except csv.Error as error:
            raise ValueError(f"{path}, line {reader.line_num}: {error}") from None


def evidence(path: Path, separator: str) -> int:
    """How many rows split alike at this separator, or 0 if they are not most of them."""
    widths, comments = Counter[int](), Counter[int]()
    try:
        for _, row in split(path, separator, strict=False):
            text = separator == " " and cells.number("".join(row[1:2])) is None  # As "16 QAM" is.
            (comments if is_comment(row) else widths)[1 if text else len(row)] += 1
    except ValueError:  # The real reading will say why.
        return 0
    width = max(widths.keys() - {1}, key=widths.__getitem__, default=0)
    return widths[width] + comments[width] if 2 * widths[width] >= widths.total() > 0 else 0


def is_comment(row: list[str]) -> bool:
    return re.match(r"[#%]+\s", row[0]) is not None


def has_numbers(row: list[str]) -> bool:
    return not all(map(cells.is_word, row))


def header(
    path: Path, separator: str, hints: Collection[str], wanted: bool | None
) -> tuple[Row | None, Row]:
    """The header, if there is one, and the first row of data.

    `hints` are names that mark a row as the header, even if it has numbers too.
    """

    def named(row: list[str]) -> bool:
        numbers = {hint for hint in hints if not cells.is_word(hint)}
        words = filter(cells.is_word, row)
        by_word = any(word in hints or cells.stem(word).lower() in USUAL["y"] for word in words)
        return by_word or set() < numbers <= set(row)

    wide = any(any(row[1:]) and not is_comment(row) for _, row in split(path, separator))
    rows, comments = split(path, separator), []
    for line, row in rows:
        if is_comment(row):
            comments.append((line, _bare(row)))
        elif not wide or any(row[1:]):  # A title fills the first cell only.
            top = [(line, row), *itertools.islice(rows, 3)]
            break
    else:
        raise ValueError(f"{path} has no rows of data")
    first, second, third = [*(row for _, row in top), [], []][:3]
    widths = len(first), sum(map(bool, first))
    comments = [
        (line, row)
        for line, row in comments
        if len(row) in widths and (named(row) or _counts(row) or not has_numbers(row))
    ]
    if wanted is False:
        return None, top[0]
    if not has_numbers(first) and _are_names(second, third):  # With a title, or with units.
        count = 2
    elif _are_names(first, second) or (wanted and not comments):
        count = 1
    else:
        below = (row for _, row in itertools.chain(top[1:], rows))
        verdict = _is_header(_bare(first), below, named(_bare(first)))
        if verdict is None and not comments:
            raise ValueError(
                f"{path}, line {top[0][0]}: {separator.join(first)[:60]!r} may name the columns or "
                "be a sample; pass --header or --no-header"
            )
        count = 1 if verdict or (wanted and verdict is None) else 0
    if len(top) == count:
        raise ValueError(f"{path} has no rows of data")
    data = top[count][1]
    line, names = max(
        [(line, _bare(row)) for line, row in top[:count]] or comments or [(0, [])],
        key=lambda h: (named(h[1]), len(h[1]) == len(data), len(set(h[1])) == len(h[1]), h[0]),
    )
    numbered = [row[0] for _, row in top[count:][:2]] in (["0", "1"], ["1", "2"])
    if numbered and data[-1] and len(data) == len(names) + 1:  # R gives row numbers no cell here.
        names = ["", *names]
    return (line, names) if line else None, top[count]


def _bare(row: list[str]) -> list[str]:
    return [row[0].lstrip("#% "), *row[1:]]


def _counts(row: list[str]) -> bool:
    """pandas numbers the columns that have no names."""
    filled = list(filter(None, row))
    return len(row) > 1 and filled == list(map(str, range(len(filled))))


def _are_names(row: list[str], below: list[str]) -> bool:
    """Words alone, and several of them over numbers."""
    over = [cell for cell, under in zip(row, below, strict=False) if not cells.is_word(under)]
    return not has_numbers(row) and sum(not cells.is_missing(cell) for cell in over) > 1


def _is_header(first: list[str], rest: Iterable[list[str]], named: bool) -> bool | None:
    """Whether the first row names the columns, or None if it could as well be a sample."""
    words: dict[int, list[str]] = {i: [] for i, c in enumerate(first) if c and cells.is_word(c)}
    if not words:
        if named or not _counts(first):
            return named
        return None if first[0] and all("".join(row).isdigit() for row in rest) else True
    for row in rest:
        for place, column in words.items():
            column += row[place : place + 1]
            if column[-1:] == [first[place]]:
                return False  # It is a label, since other rows have it too.
    if named or not has_numbers(first):
        return True
    # Numbers that name columns, as frequencies do, differ, and are whole or in order.
    values = [(cells.number(c.replace(",", ".")) or 0).real for c in first if not cells.is_word(c)]
    ordered = sorted(values) in (values, values[::-1]) or not any(value % 1 for value in values)
    ids = all(len(set(c)) == len(c) and not has_numbers(c) for c in words.values())
    return None if ordered and len(set(values)) == len(values) and not ids else False
