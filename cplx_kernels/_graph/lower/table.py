"""The table of real forms: which rule stands for which op."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    #: None where the op is to stay complex.
    function: Callable[..., Any] | None
    #: The arguments, by position, that are first made `Parts` of the result's precision.
    promoted: tuple[int, ...] = ()


class Table(dict[Any, Rule]):
    """Rules by op, such as `aten.add.Tensor`, or for all the overloads of one, as `aten.add`."""

    def rule(self, *ops: Any, promoted: tuple[int, ...] = ()) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.update(dict.fromkeys(ops, Rule(function, promoted)))
            return function

        return register

    def keep(self, *ops: Any) -> None:
        self.update(dict.fromkeys(ops, Rule(None)))

    def find(self, op: Any) -> Rule | None:
        return self.get(op) or self.get(getattr(op, "overloadpacket", None))


RULES = Table()
rule = RULES.rule
