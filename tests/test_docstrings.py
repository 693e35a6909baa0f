"""The examples in the docstrings run, and print what they show."""

import doctest
import importlib
from pathlib import Path

import pytest
import torch

import cplx_kernels as ck
import cplx_mlp


def modules_with_examples():
    for package in (ck, cplx_mlp):
        root = Path(package.__file__).parent
        for path in sorted(root.rglob("*.py")):
            if ">>> " in path.read_text("utf-8"):
                parts = path.relative_to(root.parent).with_suffix("").parts
                yield ".".join(parts).removesuffix(".__init__")


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"torch": torch, "ck": ck, "cplx_mlp": cplx_mlp}
    failed, attempted = doctest.testmod(importlib.import_module(name), extraglobs=names)
    assert attempted > 0
    assert failed == 0
