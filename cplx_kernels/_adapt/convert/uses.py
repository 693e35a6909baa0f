"""Whether a model's own methods only call one of its submodules, or may reach inside it.

A value is followed from the attribute that names it, through indexing, loops and local variables.
Whatever cannot be followed counts as reaching inside.
"""

import ast
import dis
import functools
import inspect
import itertools
import textwrap
from collections.abc import Iterator, Sequence
from types import CodeType

from torch.nn import Module, ModuleDict, ModuleList, Sequential

from cplx_kernels._adapt.convert.references import held_by, is_trusted, members, nested

#: The keys that lead from a value to the submodule. With none, the value is the submodule.
Keys = tuple[str, ...]

_CONTAINERS = (ModuleDict, ModuleList, Sequential)
#: A container's attributes that may hand out its modules. Others are siblings, or a subclass's own.
_WAYS_IN = {name for cls in _CONTAINERS for name in dir(cls())}
_WAYS_IN -= {"add_module", "append", "extend", "keys", "parameters", "training"}
#: Attributes of any module that hand out its submodules without naming them.
_REFLECTION = {"__dict__", "__getattr__", "_modules", "apply", "children", "get_submodule"}
_REFLECTION |= {"modules", "named_children", "named_modules"}
#: COPY starts `self.name += ...`.
_ON_AN_ATTRIBUTE = {"COPY", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR"}


class _Method:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        # A call is LOAD_METHOD in Python 3.11, and from 3.12 a LOAD_ATTR that also pushes NULL.
        self.read_without_a_call = {
            step.argval
            for part in nested(code)
            for step in dis.get_instructions(part)
            if step.opname == "LOAD_ATTR" and "NULL" not in step.argrepr
        }

    @functools.cached_property
    def gives_self_away(self) -> bool:
        """Whether it does anything with its first argument but use an attribute by name."""
        first = set(self.code.co_varnames[:1])
        for part in nested(self.code):
            steps = [s for s in dis.get_instructions(part) if s.opname != "EXTENDED_ARG"]
            for step, then in itertools.pairwise(steps):
                if "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF":
                    # From Python 3.13, one instruction may load two variables.
                    *others, last = step.argrepr.split(", ")
                    by_name = then.opname in _ON_AN_ATTRIBUTE and then.argval not in _REFLECTION
                    if first & set(others) or (last in first and not by_name):
                        return True
        return False

    @functools.cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """Of every node in the source. Empty where there is none, as at an interactive prompt."""
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(self.code)))
        except (OSError, SyntaxError):
            return {}
        return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}

    def only_calls_attribute(self, name: str, keys: Keys) -> bool:
        if name not in self.read_without_a_call:
            return True
        reads = [n for n in self.parents if isinstance(n, ast.Attribute) and n.attr == name]
        return bool(reads) and all(self._only_calls(node, keys, set()) for node in reads)

    def only_calls_self(self, keys: Keys) -> bool:
        return bool(self.parents) and all(
            self._only_calls_variable(ast.Name(name), keys, set())
            for name in self.code.co_varnames[:1]
        )

    def _only_calls_variable(self, target: ast.AST, keys: Keys, seen: set[object]) -> bool:
        if not isinstance(target, ast.Name):
            return False
        if (target.id, keys) in seen:
            return True
        seen.add((target.id, keys))
        return all(
            self._only_calls(node, keys, seen)
            for node in self.parents
            if isinstance(node, ast.Name) and node.id == target.id
        )

    def _only_calls(
        self, node: ast.AST, keys: Keys, seen: set[object], places: tuple[int, ...] = ()
    ) -> bool:
        """`places` says where the modules are in the tuples that a loop over `node` yields."""
        if isinstance(getattr(node, "ctx", None), ast.Store):
            return True
        parent = self.parents[node]
        match parent:
            case ast.Call(func=callee) if callee is node:
                return True
            case ast.Call(func=ast.Name("len" | "isinstance")) | ast.Compare() | ast.If():
                return True
            case ast.Assign(targets=[target]) if not places:
                return self._only_calls_variable(target, keys, seen)
            case _ if not keys:
                return False
            case ast.For(target=target) | ast.comprehension(target=target):
                for place in places:
                    if not isinstance(target, ast.Tuple) or place >= len(target.elts):
                        return False
                    target = target.elts[place]
                return self._only_calls_variable(target, keys[1:], seen)
            case ast.Subscript(slice=ast.Slice()) | ast.Call(func=ast.Name("list" | "reversed")):
                return self._only_calls(parent, keys, seen, places)
            case ast.Call(func=ast.Name("enumerate")):
                return self._only_calls(parent, keys, seen, (1, *places))
            case ast.Call(func=ast.Name("zip"), args=arguments) if node in arguments:
                return self._only_calls(parent, keys, seen, (arguments.index(node), *places))
            case ast.Subscript() if not places:
                return self._only_calls(parent, keys[1:], seen)
            case ast.Attribute(attr=name) if name == keys[0]:
                return self._only_calls(parent, keys[1:], seen)
            case ast.Attribute(attr="values" | "items" as name):
                return self._only_calls(self.parents[parent], keys, seen, (1,) * (name == "items"))
            case ast.Attribute(attr=name):
                return name not in _WAYS_IN
        return False


@functools.lru_cache(maxsize=256)
def _methods(cls: type) -> tuple[_Method, ...]:
    """The class's own, with their decorators, other than `__init__`.

    A static method gets at the module only if one of these gives it away.
    """
    bound = [
        member
        for name, member in members(cls)
        if name != "__init__" and not isinstance(member, staticmethod | classmethod)
    ]
    functions = filter(inspect.isfunction, held_by(bound))
    return tuple(_Method(function.__code__) for function in functions if not is_trusted(function))


def reaching_inside(above: Sequence[Module], path: Keys) -> Iterator[type]:
    """The classes of `above` whose methods may do more than call the submodule at `path`.

    `above` runs from the model down to the submodule's parent, and `path` has a key for each.
    """
    # Code names the submodule by its own key, or by that of any container directly above it.
    first = max((i for i, m in enumerate(above) if not isinstance(m, _CONTAINERS)), default=0)
    routes = [path[i:] for i in range(first, len(path))]
    for i, module in enumerate(above):
        cls: type = type(module)
        holds_it = i >= first and isinstance(module, _CONTAINERS)
        if not all(
            all(method.only_calls_attribute(route[0], route[1:]) for route in routes)
            and (method.only_calls_self(path[i:]) if holds_it else not method.gives_self_away)
            for method in _methods(cls)
        ):
            yield cls
