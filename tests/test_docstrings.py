"""Every public name explains its arguments and has an example, which prints what it shows."""

import doctest
import functools
import importlib
import inspect
import re
from pathlib import Path

import pytest
import torch

import cplx_kernels as ck
import cplx_mlp
from cplx_mlp.encoding import Encoding, Scaling


def modules_with_examples():
    for package in (ck, cplx_mlp):
        root = Path(package.__file__).parent
        for path in sorted(root.rglob("*.py")):
            if ">>> " in path.read_text("utf-8"):
                parts = path.relative_to(root.parent).with_suffix("").parts
                yield ".".join(parts).removesuffix(".__init__")


def public_names(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public_names(value)
        else:
            yield pytest.param(value, id=f"{module.__name__}.{name}")


PUBLIC = [
    *public_names(ck),
    *public_names(cplx_mlp),
    ck.nn.SyncBatchNorm.convert_sync_batchnorm,
    cplx_mlp.MLP.from_layers,
    cplx_mlp.MLP.load,
    cplx_mlp.MLP.save,
    Encoding.inputs,
    Scaling.undo,
]


@functools.cache
def docstrings_that_run():
    modules = map(importlib.import_module, modules_with_examples())
    tests = [test for module in modules for test in doctest.DocTestFinder().find(module)]
    return {test.docstring for test in tests if test.examples}


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"torch": torch, "ck": ck, "cplx_mlp": cplx_mlp}
    failed, attempted = doctest.testmod(importlib.import_module(name), extraglobs=names)
    assert attempted > 0
    assert failed == 0


@pytest.mark.parametrize("value", PUBLIC)
def test_a_public_name_has_an_example_that_runs(value):
    assert value.__doc__ in docstrings_that_run()


@pytest.mark.parametrize("value", PUBLIC)
def test_a_public_name_explains_each_argument(value):
    section = re.search(r"^Args:\n(.*?)\n\n", inspect.getdoc(value), re.MULTILINE | re.DOTALL)
    heads = re.findall(r"^    (\S[^:\n]*):", section[1] if section else "", re.MULTILINE)
    explained = {name.strip(" *") for head in heads for name in head.split(",")}
    assert explained == inspect.signature(value).parameters.keys() - {"self", "args", "kwargs"}
