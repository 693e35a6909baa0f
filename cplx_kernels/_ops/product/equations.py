"""Reads an einsum equation, and chooses the order in which to multiply its operands."""

import itertools
import math
import string
from collections.abc import Sequence
from typing import Any

#: For more operands than this, trying every order would take too long.
MOST_OPERANDS = 5


def parse(equation: str, ranks: Sequence[int]) -> tuple[list[str], str] | None:
    """A letter for each axis of the operands and the result. None if the equation is at fault."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    named = [term.replace("...", "", 1) for term in terms]
    letters, kept = "".join(named), right.replace("...", "", 1)
    if len(terms) != len(ranks) or any(c not in string.ascii_letters for c in letters + kept):
        return None
    hidden = [rank - len(name) for rank, name in zip(ranks, named, strict=True)]
    spare = "".join([c for c in string.ascii_letters if c not in letters])
    dots = spare[: max(hidden)]
    if not arrow:
        right = "..." + "".join(sorted([c for c in letters if letters.count(c) == 1]))
    inputs = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, hidden, strict=True)]
    output = right.replace("...", dots)
    fits = min(hidden) >= 0 and [len(term) for term in inputs] == list(ranks)
    fits = fits and len(set(output)) == len(output) and all(c in letters for c in kept)
    return (inputs, output) if fits else None


def only(labels: str, among: str) -> str:
    """Those of the labels that are among the others, each once."""
    return "".join([c for i, c in enumerate(labels) if c in among and c not in labels[:i]])


def without(labels: str, others: str) -> str:
    return "".join([c for c in labels if c not in others])


def after_step(inputs: list[str], i: int, j: int, output: str) -> list[str]:
    """The operands' labels once two have been multiplied. Their product comes last."""
    rest = [term for index, term in enumerate(inputs) if index not in (i, j)]
    return [*rest, only(inputs[i] + inputs[j], "".join(rest) + output) if rest else output]


def cheapest(inputs: list[str], output: str, sizes: dict[str, Any]) -> tuple[Any, tuple[int, int]]:
    """The fewest multiplications that the equation takes, and the pair to begin with."""
    best: Any = None
    for i, j in itertools.combinations(range(len(inputs)), 2):
        both = inputs[i] + inputs[j]
        cost = math.prod([sizes[c] for c in only(both, both)])
        if len(inputs) > 2:
            cost += cheapest(after_step(inputs, i, j, output), output, sizes)[0]
        if best is None or cost < best[0]:
            best = cost, (i, j)
    return best
