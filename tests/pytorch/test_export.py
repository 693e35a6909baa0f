import pytest
import torch

from tests.pytorch.models import assert_same, batch, results, run_python, seeded_model

LOAD = """
import sys, torch
from tests.pytorch.models import batch, results
modules = [torch.export.load(path).module() for path in sys.argv[2:]]
torch.save([results(module, module, batch(19)) for module in modules], sys.argv[1])
"""


def test_programs_load_and_train_in_a_new_process(tmp_path):
    model, shapes = seeded_model(), ({0: torch.export.Dim("batch")},)
    program = torch.export.export(model, (batch(),), dynamic_shapes=shapes)
    programs = {
        "default": program,
        "decomposed": program.run_decompositions(),
        "strict": torch.export.export(model, (batch(),), dynamic_shapes=shapes, strict=True),
    }
    for name, each in programs.items():
        torch.export.save(each, tmp_path / f"{name}.pt2")
    run_python("-c", LOAD, tmp_path / "out.pt", *(tmp_path / f"{name}.pt2" for name in programs))
    found = dict(zip(programs, torch.load(tmp_path / "out.pt"), strict=True))
    assert_same(found, dict.fromkeys(programs, results(model, model, batch(19))))


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_a_torchscript_trace_takes_another_batch():
    model = seeded_model()
    assert_same(torch.jit.trace(model, batch())(batch(4)), model(batch(4)))
