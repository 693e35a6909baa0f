"""The numbers in a table's cells, and the pairs of columns that make complex ones."""

import cmath
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
#: The real and the imaginary part, as a word of a column's name: "I", "x3_re", "imag(y)".
_PARTS = {"re": "im", "real": "imag", "i": "q"}
_PART = re.compile(f"(?<![a-z])({'|'.join([*_PARTS, *_PARTS.values()])})(?![a-z])", re.IGNORECASE)


def number(text: str, decimal: str = ".") -> complex | None:
    """The value of "1.5", "1+2j", "1 + 2i" or "(1+2j)", or None."""
    if "_" in text or (decimal == "," and "." in text):
        return None
    if text.startswith("(") and not re.search("[ijIJ]", text):  # An accountant's negative.
        return None
    text = re.sub(r"\s*([+-])\s*", r"\1", text.replace("\N{MINUS SIGN}", "-")).replace("+-", "-")
    try:
        return complex(re.sub(r"[iI](?=\)?$)", "j", text.replace(decimal, ".")))
    except ValueError:
        return None


def is_word(text: str) -> bool:
    """A name or a label. So are "i" and "j", which would also pass for numbers."""
    return not re.search(r"\d", text) or number(text.replace(",", ".")) is None


def decimal_mark(path: Path, rows: list[list[str]], separator: str) -> str:
    """The point or the comma, unless the mark might as well separate thousands."""
    texts = [text for row in rows for text in row if not is_word(text)]
    for mark in ",.":
        if marked := [text for text in texts if mark in text]:
            grouped = rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}"
            if (mark == "," or separator == ";") and all(re.fullmatch(grouped, t) for t in marked):
                raise ValueError(
                    f"{path}: the {mark!r} in {marked[0]!r} may be a decimal mark or separate "
                    "thousands; save the file with commas between cells and points in numbers"
                )
            return mark
    return "."


def numbers(
    path: Path, names: tuple[str, ...], lines: list[int], rows: list[list[str]], decimal: str
) -> np.ndarray:
    """Rows of cells as floats, or as complex numbers if any is written as one."""
    text = "".join(map("".join, rows))
    if decimal == "." and "_" not in text:
        with suppress(ValueError):  # Plain floats are by far the quickest.
            if np.isfinite(values := np.array(rows, float)).all():
                return values
    values = np.empty((len(rows), len(names)), complex)
    for row, (line, cells) in enumerate(zip(lines, rows, strict=True)):
        for column, cell in enumerate(cells):
            if (value := number(cell, decimal)) is None or not cmath.isfinite(value):
                raise ValueError(
                    f"{path}, line {line}: {names[column]!r} has {cell!r}, which is not a finite "
                    f"number like 1{decimal}5 or 1+2j; --x and --y choose the columns"
                )
            values[row, column] = value
    return values if re.search("[ijIJ]", text) else values.real


def are_numbers(texts: set[str], decimal: str) -> bool:
    """Whether a column of targets is meant as numbers, so that a word in it is a mistake."""
    words = set(filter(is_word, texts))
    values = [number(text, decimal) for text in texts - words]
    if any(value is not None and (value.imag or value.real % 1) for value in values):
        return True
    # As numbers, codes such as "007" would lose their zeros, and long ones their last digits.
    codes = any(re.fullmatch(r"0\d+|\d{16,}", text) for text in texts)
    return bool(values) and not codes and {word.lower() for word in words} <= _MISSING


def stem(name: str) -> str:
    """A column's name without the word for its part."""
    return _PART.sub("", name).strip(" _.-()")


def pairs(names: tuple[str, ...]) -> list[tuple[int, int | None]]:
    """For each value of a row, the column of its real part, and that of its imaginary part."""
    places = {name.lower(): place for place, name in enumerate(names)}
    partners: dict[int, int] = {}
    for name, place in places.items():
        for match in _PART.finditer(name):
            other = name[: match.start()] + _PARTS.get(match[0], match[0]) + name[match.end() :]
            if places.get(other, place) != place:
                partners[place] = places[other]
    imaginary = set(partners.values())
    return [(place, partners.get(place)) for place in range(len(names)) if place not in imaginary]


def join_pairs(names: tuple[str, ...], values: np.ndarray) -> np.ndarray:
    found = pairs(names)
    if len(found) == len(names):
        return values
    columns = [values[:, a] if b is None else values[:, a] + 1j * values[:, b] for a, b in found]
    return np.column_stack(columns)
