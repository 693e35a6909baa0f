import math
from dataclasses import replace

import pytest
import torch

from cplx_kernels._traits import ACTIVATIONS
from cplx_mlp import MLP, capacity, data, heads, training
from cplx_mlp.diagnostic import following, weight_means
from cplx_mlp.recipes import RECIPES
from cplx_mlp.step import NonFinite, step
from cplx_mlp.training import Settings


@pytest.fixture(scope="module")
def quadrants():
    return data.load("quadrants")


@pytest.fixture
def small(save, blobs):
    return data.load(str(save(x=blobs[0], y=blobs[1])))


def test_heads_are_equations_24_and_25():
    z = torch.tensor([[0j, 1 + 1j]])
    logits, y = z.abs().square(), torch.tensor([1])
    sigmoid = 1 / (1 + math.exp(-2))
    assert heads.probabilities(logits, "sigmoid")[0].tolist() == pytest.approx([0.5, sigmoid])
    assert heads.probabilities(logits, "softmax")[0].tolist() == pytest.approx(
        [1 - sigmoid, sigmoid]
    )
    assert heads.loss(logits, y, "sigmoid").item() == pytest.approx(-math.log(0.5 * sigmoid))
    assert heads.loss(logits, y, "softmax").item() == pytest.approx(-math.log(sigmoid))


@pytest.mark.parametrize("head", ["softmax", "sigmoid"])
def test_a_confident_mistake_keeps_its_gradient(head):
    logits = torch.tensor([[1e4, 0.0]], requires_grad=True)
    heads.loss(logits, torch.tensor([1]), head).backward()
    assert logits.grad[0, 0] == 1


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_learns(small, activation, real):
    settings = Settings((8, 8), activation, real, epochs=4, batch_size=8)
    assert training.train(small, settings).test_accuracy > 0.9


@pytest.mark.parametrize("activation", ["tanh", "abs2", "abs"])
def test_deep_models_do_not_collapse(quadrants, activation):
    hidden = capacity.matched_sizes(25, 5, 8, 64, complex_input=True)[1:-1]
    assert training.train(quadrants, Settings(hidden, activation, epochs=4)).test_accuracy > 0.85


def test_the_paper_recipe_fails_where_the_stable_one_does_not(quadrants):
    scaled_up = replace(
        quadrants, encoding=replace(quadrants.encoding, scale=torch.full([25], 0.1))
    )
    settings = Settings((16,) * 9, "abs2", epochs=1)
    assert training.train(scaled_up, settings).failure is None
    run = training.train(scaled_up, replace(settings, recipe="paper"))
    assert run.failure.startswith("non-finite values in the output of layer")
    assert run.failure.endswith("of 10, at epoch 1, batch 1")
    assert run.test_accuracy is None


def test_a_non_finite_gradient_is_located_before_any_weight_changes():
    model = MLP([2, 3, 3, 2], output="abs2")
    model.layers[1].bias.register_hook(lambda gradient: gradient * math.inf)
    before = weight_means(model)
    optimizer = torch.optim.SGD(model.parameters(), 1)
    with pytest.raises(NonFinite, match="the gradient of layer 2 of 3"):
        step(model, optimizer, RECIPES["stable"], "softmax", torch.ones(1, 2), torch.tensor([0]))
    assert weight_means(model) == before


@pytest.mark.parametrize("size", [1e2, 1e12])
def test_the_gradient_is_clipped_even_if_its_square_overflows(size):
    torch.manual_seed(0)
    model = MLP([2, 3, 2], output="abs2")
    optimizer = torch.optim.SGD(model.parameters(), 0)
    step(model, optimizer, RECIPES["stable"], "softmax", size * torch.ones(2, 2), torch.arange(2))
    gradient = torch.cat([p.grad.flatten() for p in model.parameters()])
    assert gradient.norm().item() == pytest.approx(1, rel=1e-5)


def test_a_seed_fixes_the_run_and_the_test_split_has_no_say(small):
    settings = Settings((4,), epochs=3, batch_size=16)
    state = torch.get_rng_state()
    other_test = replace(small, test=data.Split(-small.test.x, small.test.y.flip(0)))
    first, again = (training.train(d, settings).model.state_dict() for d in (small, other_test))
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    other = training.train(small, replace(settings, seed=1)).model
    assert not torch.equal(other.layers[0].weight, first["layers.0.weight"])
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(("recipe", "epoch"), [("stable", 2), ("paper", 3)])
def test_which_epoch_is_kept(small, monkeypatch, recipe, epoch):
    scores = iter([0.5, 0.9, 0.7, 0, 0])
    monkeypatch.setattr(training, "accuracy", lambda model, split: next(scores))
    run = training.train(small, Settings((4,), recipe=recipe, epochs=3))
    assert run.kept_epoch == epoch
    assert weight_means(run.model) == run.weights[epoch]


def test_a_diverging_epoch_is_undone_and_the_rates_are_halved(small, monkeypatch):
    seen, losses, scores = [], iter([1.0, 5.0, 0.5]), iter([0.9, 0.1, 0.95, 0, 0])

    def one_step_an_epoch(model, optimizer, *_):
        bias = model.layers[0].bias.data
        seen.append((bias[0].real.item(), optimizer.param_groups[0]["lr"]))
        bias.fill_(len(seen))
        return next(losses)

    monkeypatch.setattr(training, "step", one_step_an_epoch)
    monkeypatch.setattr(training, "accuracy", lambda model, split: next(scores))
    monkeypatch.setitem(RECIPES, "stable", replace(RECIPES["stable"], schedule=lambda done: 1))
    training.train(small, Settings((4,), epochs=3))
    rate = seen[0][1]
    assert seen[1:] == [(1, rate), (1, rate / 2)]


def test_a_diverging_first_epoch_goes_back_to_the_start(small, monkeypatch):
    def ruin(model, *_):
        return model.layers[0].weight.data.mul_(10).abs().sum().item()

    monkeypatch.setattr(training, "step", ruin)
    run = training.train(small, Settings((4,), epochs=1, batch_size=32))
    assert run.kept_epoch == 0
    assert weight_means(run.model) == run.weights[0] != run.weights[1]


def test_weight_means_pool_all_the_matrices():
    model = MLP([1, 1, 3])
    model.layers[0].weight.data.fill_(-3 + 4j)
    model.layers[1].weight.data.fill_(1)
    assert weight_means(model) == {"re": 1.5, "im": 1.0, "abs": 2.0}


@pytest.mark.parametrize(
    ("im", "score"), [([5, 6, 8], 1), ([5, 5, 5], 0), ([5, 4, 2], 0), ([5, 8, 14], 0.5)]
)
def test_following(im, score):
    history = [{"re": a, "im": b} for a, b in zip([1, 2, 4], im, strict=True)]
    assert following(history) == pytest.approx(score)
