"""The numbers in a table's cells, and the pairs of columns that make complex ones."""

import cmath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
#: The real and the imaginary part, as a word of a column's name: "I", "x3_re", "imag(y)".
_PARTS = {"re": "im", "real": "imag", "i": "q"}
PART = re.compile(f"(?i:(?<![a-z])(?:{'|'.join([*_PARTS, *_PARTS.values()])})(?![a-z]))")
#: Or as in "xRe" and "ImagY".
ANY_PART = re.compile(f"{PART.pattern}|(?:Re|Im|Real|Imag)(?![a-z])")


def number(text: str, decimal: str = ".") -> complex | None:
    """The value of "1.5", "1+2j", "1 + 2i", "(1+2j)" or "True", or None."""
    if text.lower() in ("false", "true"):
        return text.lower() == "true"
    # pandas writes complex numbers with points, whatever its decimal mark.
    if "_" in text or (decimal == "," and "." in text and "j" not in text):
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


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING or text[:1] in ("", "#")


def marked(texts: list[str]) -> Iterator[tuple[str, str]]:
    """The numbers that show a table's decimal mark, each with its point or comma."""
    pointed = [text for text in texts if "," in text or ("." in text and "j" not in text)]
    return ((text, "," if "," in text else ".") for text in pointed if not is_word(text))


def is_grouped(text: str, mark: str) -> bool:
    """Whether this mark could separate the number's thousands."""
    return bool(re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^{mark}\w]\d+)?", text))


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
                    f"number like 1{decimal}5 or 1+2j; see --x, --y and --decimal"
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


def stem(name: str, parts: re.Pattern[str] = ANY_PART) -> str:
    """A column's name without the word for its part."""
    return parts.sub("", name).strip(" _.-()")


def pairs(names: Sequence[str], parts: re.Pattern[str]) -> list[tuple[int, int | None]]:
    """For each value of a row, the column of its real part, and that of its imaginary part."""
    places = {name.lower(): place for place, name in enumerate(names)}
    partners: dict[int, int] = {}
    for place, name in enumerate(names):
        for match in parts.finditer(name):
            part = _PARTS.get(match[0].lower(), match[0])
            other = (name[: match.start()] + part + name[match.end() :]).lower()
            if other != name.lower() and other in places:
                partners[place] = places[other]
    imaginary = set(partners.values())
    return [(place, partners.get(place)) for place in range(len(names)) if place not in imaginary]


def join_pairs(found: list[tuple[int, int | None]], values: np.ndarray) -> np.ndarray:
    if len(found) == values.shape[1]:
        return values
    columns = [values[:, a] if b is None else values[:, a] + 1j * values[:, b] for a, b in found]
    return np.column_stack(columns)
