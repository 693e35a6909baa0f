"""The models whose files are kept, written against the interface of 0.1.0."""

import torch
from torch import nn

import cplx_kernels as ck

STUDY = ["study", "--experiment", "1", "--data", "quadrants", "--k", "0", "--activation", "relu"]
STUDY += ["--epochs", "1", "--device", "cpu"]


def activations():
    return [
        *(ck.nn.Identity(), ck.nn.Tanh(), ck.nn.CReLU(), ck.nn.GELU(), ck.nn.SplitTanh()),
        *(ck.nn.SplitSigmoid(), ck.nn.ZReLU(), ck.nn.Cardioid(), ck.nn.OddRational()),
        *(ck.nn.LeakyReLU(0.2), ck.nn.Softshrink(0.1), ck.nn.Gabor(1.5, 0.5)),
        *(ck.nn.ModReLU(bias=-0.1), ck.nn.ModReLU(4, -0.2)),
        *(ck.nn.Abs(), ck.nn.Abs2(), ck.nn.Real(), ck.nn.Gaussian(), ck.nn.Lorentzian()),
    ]


def zoo():
    """Every kind of module, each taking (batch, 4, 4) but for the loss."""

    def torch_layer():
        return nn.Linear(4, 4, dtype=torch.complex64)

    block = [torch_layer(), ck.nn.ModReLU(4), torch_layer(), nn.Tanh(), torch_layer(), nn.Tanh()]
    return nn.ModuleList(
        [
            *activations(),
            *(ck.nn.Linear(4, 4, activation=activation) for activation in activations()),
            ck.nn.Linear(4, 2, bias=False, precision="highest"),
            ck.nn.GroupedLinear(4, 4, 3, activation="modrelu"),
            ck.nn.Dropout(0.25).eval(),
            ck.convert(nn.Sequential(*block)),
            ck.nn.MSELoss(reduction="sum"),
        ]
    )


def run_zoo(model, x):
    return [*(module(x) for module in model[:-1]), model[-1](x, x.flip(0))]


class EveryOp(nn.Module):
    """(batch, 4, 4) to (batch, 3), through each op."""

    def __init__(self):
        super().__init__()
        self.first = ck.nn.Linear(4, 4, activation=ck.nn.Gabor(1.0, 0.5))
        self.grouped = ck.nn.GroupedLinear(4, 4, 5, activation=ck.nn.ModReLU(5, -0.1))
        self.mix = nn.Parameter(torch.randn(5, 3, dtype=torch.complex64))
        self.modes = nn.Parameter(torch.randn(4, 2, 3, dtype=torch.complex64))
        self.last = ck.nn.Linear(6, 3, activation="abs2")

    def forward(self, x):
        z = ck.matmul(self.grouped(self.first(x)).conj(), self.mix, activation="split_tanh")
        return self.last(ck.modewise_linear(z, self.modes).flatten(1))


def results(model, x, run=lambda model, x: [model(x)]):
    """The outputs, and the gradients of a loss on them. Those are left in the parameters too."""
    model.zero_grad()
    outputs = run(model, x)
    sum((y - 0.5).abs().square().mean() for y in outputs).backward()
    gradients = {name: p.grad.clone() for name, p in model.named_parameters()}
    return [y.detach() for y in outputs], gradients


def train(model, optimizer, x):
    """The parameters after two steps."""
    for _ in range(2):
        results(model, x)
        optimizer.step()
    return {name: p.detach().clone() for name, p in model.named_parameters()}
