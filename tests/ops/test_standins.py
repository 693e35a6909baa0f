"""Exported programs where there is no binding."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import cplx_kernels as ck
from tests.released import models

SCRIPT = """
import json, sys, torch
import cplx_kernels as ck
from tests.released import models, models_0_2

x, found = torch.load("tests/released/0.2.0/values.pt")["x"][1:], {}
for path in sys.argv[2:]:
    module = torch.export.load(path).module()
    found[path] = models.results(module, x, *[models_0_2.run_all] * ("layers" in path))
torch.save(found, sys.argv[1])
schemas = torch._C._jit_get_all_schemas()
print(json.dumps([str(each) for each in schemas if each.name.startswith("cplx_kernels::")]))
"""


@pytest.mark.skipif(torch.__version__ < "2.14", reason="torch opens no program of a later torch")
def test_programs_run_in_plain_torch(tmp_path):
    root = Path(__file__).parents[2]
    values = torch.load(root / "tests/released/0.2.0/values.pt")
    right = {
        f"tests/released/0.2.0/{prefix}{name}.pt2": values[key]
        for prefix, key in [("", "program"), ("layers_", "layers in evaluation")]
        for name in ("plain", "decomposed")
    }
    model, x = ck.nn.LRU(4, 3), values["x"][1:]
    first = torch.nn.Sequential(model)
    first.register_forward_hook(lambda module, inputs, outputs: outputs[0])
    program = torch.export.export(first, (x,))
    for name, each in {"plain": program, "decomposed": program.run_decompositions()}.items():
        torch.export.save(each, path := str(tmp_path / f"{name}.pt2"))
        right[path] = models.results(first, x)

    no_compiler = {"CXX": "no-such-compiler", "CPLX_KERNELS_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, "-c", SCRIPT, tmp_path / "found.pt", *right]
    done = subprocess.run(
        command, cwd=root, env=os.environ | no_compiler, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "plain torch stands in" in done.stderr
    torch.testing.assert_close(torch.load(tmp_path / "found.pt"), right, rtol=1e-5, atol=2e-6)
    ours = {
        str(each)
        for each in torch._C._jit_get_all_schemas()
        if each.name.startswith("cplx_kernels::")
    }
    only_for_gradients = {each for each in ours if "backward(" in each or "derivative(" in each}
    assert set(json.loads(done.stdout)) == ours - only_for_gradients
