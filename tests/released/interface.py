"""The public interface as lists of facts. A later release may add facts, but not lose any."""

import argparse
import inspect
import typing
from pathlib import Path
from unittest import mock

import torch
import typer

import cplx_kernels as ck
import cplx_mlp
from cplx_kernels.__main__ import main
from cplx_mlp.cli import app


def _signature(function):
    parameters = [
        p
        for p in inspect.signature(function).parameters.values()
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    facts = [f"needs {sum(p.default is p.empty for p in parameters)}"]
    for place, p in enumerate(parameters):
        text = p.name if p.default is p.empty else f"{p.name}={p.default!r}"
        facts.append(text if p.kind is p.KEYWORD_ONLY else f"{place}: {text}")
    return facts


def _names(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from _names(f"{name}.{member}", getattr(value, member))
        return
    facts = _signature(value)
    if inspect.isclass(value):
        bases = (torch.nn.Module, torch.optim.Adam, torch.optim.AdamW, ck.nn.Activation)
        facts += [f"is {base.__name__}" for base in bases if issubclass(value, base)]
        ours = [base for base in value.__mro__ if base.__module__.startswith("cplx_")]
        for key in sorted({key for base in ours for key in vars(base) if key[0] != "_"}):
            member = getattr(value, key)
            if not callable(member):
                facts.append(f".{key} is {member!r}" if isinstance(member, str) else f".{key}")
            elif key != "extra_repr":
                facts += [f".{key} {fact}" for fact in _signature(member)]
    yield name, facts


def _flag(default, required, choices):
    default = f"default {default}".replace(str(Path.home()), "~")
    return ["required" if required else default, *(f"takes {choice}" for choice in choices or ())]


def _library_flags():
    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse,
        mock.patch("torch.cuda.is_available", return_value=False),
    ):
        main([])
    parser = parse.call_args.args[0]
    (commands,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        for action in command._actions:
            for flag in action.option_strings:
                facts = _flag(action.default, action.required, action.choices)
                yield f"python -m cplx_kernels {name} {flag}", facts


def _mlp_flags():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"cplx-mlp {name}", [f"needs {sum(p.required for p in command.params)}"]
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        hints = typing.get_type_hints(inspect.unwrap(command.callback))
        for p in command.params:
            choices = [c for c in typing.get_args(hints[p.name]) if isinstance(c, str)]
            for flag in [arguments.index(p)] if p in arguments else p.opts + p.secondary_opts:
                yield f"cplx-mlp {name} {flag}", _flag(p.default, p.required, choices)


def _schemas():
    for schema in torch._C._jit_get_all_schemas():
        if schema.name.startswith("cplx_kernels::"):
            yield schema.name, [str(schema)]


def _described(arguments):
    return [
        (a.name, str(a.real_type), a.kwarg_only, a.is_write, a.default_value) for a in arguments
    ]


def keeps(name, fact, facts):
    """Whether today's facts of a name include an earlier one."""
    if not name.startswith("cplx_kernels::") or not facts:
        return fact in facts
    old, new = map(torch._C.parse_schema, (fact, *facts))
    added = new.arguments[len(old.arguments) :]
    return (
        _described(new.arguments[: len(old.arguments)]) == _described(old.arguments)
        and _described(new.returns) == _described(old.returns)
        and all(argument.has_default_value() for argument in added)
    )


def describe():
    layer = torch.nn.Linear(1, 1, dtype=torch.complex64)
    return {
        **dict(_names("ck", ck)),
        "entry of ck.conversion_report": [
            f"{place}: {field}"
            for place, field in enumerate(ck.conversion_report(ck.nn.Linear(1, 1))[0]._fields)
        ],
        "entry of ck.acceleration_report": [
            f"{place}: {field}"
            for place, field in enumerate(ck.acceleration_report(layer)[0]._fields)
        ],
        **dict(_names("cplx_mlp", cplx_mlp)),
        **dict(_library_flags()),
        **dict(_mlp_flags()),
        **dict(sorted(_schemas())),
    }
