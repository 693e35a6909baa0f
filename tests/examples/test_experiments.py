import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from cplx_mlp import MLP, canonical
from examples import genetic_search, merge_mnist
from tests.mlp.canonical.networks import assert_same_weights, put


def student(task, genome):
    genes = torch.from_numpy(genome.real.copy() if task.real else genome)
    sizes = [genetic_search.INPUTS, genetic_search.UNITS, 1]
    model = MLP(sizes, task.activation, dtype=genes.dtype)
    put(model.layers[0], weight=genes[:, :-2], bias=genes[:, -2])
    put(model.layers[1], weight=genes[:, -1:].T, bias=genes.new_zeros(1))
    return model


@pytest.mark.parametrize(("field", "activation"), genetic_search.TASKS)
def test_the_search_does_to_a_population_what_the_library_does_to_a_model(field, activation):
    task = genetic_search.Task(field == "real", activation, np.random.default_rng(0))
    mothers, fathers = task.normal(2, 3, genetic_search.UNITS, genetic_search.INPUTS + 2)
    forms = genetic_search.canonical(task.symmetry, fathers)
    aligned = genetic_search.aligned(task.symmetry, fathers, to=mothers)
    x = task.x.to(torch.float64 if task.real else torch.complex128)
    for i, values in enumerate(task.outputs(fathers)):
        mother, father = student(task, mothers[i]), student(task, fathers[i])
        np.testing.assert_allclose(values, father(x).detach()[:, 0].numpy(), atol=1e-5)
        assert_same_weights(student(task, forms[i]), canonical.canonicalize(father))
        assert_same_weights(student(task, aligned[i]), canonical.align(father, to=mother))


def test_the_search_reports_every_variant(tmp_path, monkeypatch):
    monkeypatch.setattr(genetic_search, "TASKS", genetic_search.TASKS[:2])
    genetic_search.main(["--seeds=2", "--budget=3200", f"--out={tmp_path}"])
    counts = json.loads((tmp_path / "genetic_search.json").read_text())["evaluations"]
    assert len(counts) == 14
    assert any(counts["real tanh blend aligned"])


def test_merged_mnist_models_stay_within_two_points_of_their_parents(tmp_path):
    folder = os.environ.get("CPLX_TEST_DATA")
    if not folder or len(list(Path(folder, "mnist").glob("*ubyte.gz"))) < 4:
        pytest.skip("CPLX_TEST_DATA names no folder with MNIST in it")
    brief = ["--activations=relu", "--epochs=1", "--seeds=2"]
    merge_mnist.main([*brief, f"--data-dir={folder}", f"--out={tmp_path}"])
    result = json.loads((tmp_path / "merge_mnist.json").read_text())["accuracy"]["relu"]
    assert result["all_merged"] > max(result["parents"]) - 0.02 > 0.9
    assert min(result["before"][0]) < result["all_merged"]
