"""Run by torchrun: trains on this rank's half of a batch, and saves what it finds."""

import itertools
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.nn.parallel import DistributedDataParallel

import cplx_kernels as ck
from cplx_kernels._ops.product import definition
from tests.oracle import EVERY_ACTIVATION, activation_for, assert_matches, operands, randn
from tests.pytorch.models import batch, seeded_model


def whole(tensor):
    return (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).detach().clone()


def train(model, x):
    """The gradients of two steps, then the parameters. Several of those shard unevenly."""
    optimizer, found = ck.optim.AdamW(model.parameters(), lr=0.01, eps=1e-3), []
    for _ in range(2):
        optimizer.zero_grad()
        model(x).mean().backward()
        found.append([whole(p.grad) for p in model.parameters()])
        optimizer.step()
    return [*found, [whole(p) for p in model.parameters()]]


def average(grad):
    grad = grad / dist.get_world_size()
    dist.all_reduce(grad)
    return grad


def sharded(model):
    """FSDP2 refuses a mix of dtypes, so the real parameters stay whole, as docs/pytorch.md says."""
    real = {p for p in model.parameters() if not p.is_complex()}
    for p in real:
        p.register_hook(average)
    mesh = init_device_mesh("cpu", (2,))
    for module in (model.first, model.grouped, model.last, model):
        fully_shard(module, mesh=mesh, ignored_params=real)
    assert isinstance(model.grouped.weight, DTensor)
    return model


#: The placements of x, the weight and the bias.
SPLITS = {
    "columns": (Replicate(), Shard(0), Shard(0)),
    "rows": (Shard(1), Shard(1), Replicate()),
    "samples": (Shard(0), Replicate(), Replicate()),
}


def check_dtensors():
    """Each product and activation on DTensors, against the whole tensors in complex128."""
    mesh = init_device_mesh("cpu", (2,))

    def split(function, placements):
        def run(*arguments):
            spread = [
                DTensor.from_local(t, mesh).redistribute(mesh, [p])
                for t, p in zip(arguments, placements, strict=False)
            ]
            return function(*spread, *arguments[len(placements) :]).full_tensor()

        return run

    torch.manual_seed(0)
    for placements, name in itertools.product(SPLITS.values(), EVERY_ACTIVATION):
        arguments = *operands(6, 8, 10), activation_for(name, 10)
        assert_matches(split(ck.linear, placements), ck.reference.linear, *arguments, limit=3e-6)
    a, b = randn(4, 6, 2).requires_grad_(), randn(6, 2, 2).requires_grad_()
    for ours, theirs, arguments, placements in [
        (ck.matmul, torch.matmul, (a, b[0]), (Shard(2), Shard(0))),
        (ck.grouped_linear, definition.grouped_linear, (a, b), (Shard(1), Shard(0))),
        (ck.modewise_linear, ck.reference.modewise_linear, (a, b), (Replicate(), Shard(1))),
        (ck.nn.Cardioid(), ck.nn.Cardioid(), (a,), (Shard(1),)),
    ]:
        assert_matches(split(ours, placements), theirs, *arguments)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    x = batch(8).chunk(2)[dist.get_rank()]
    wrappers = {"ddp": DistributedDataParallel, "fsdp2": sharded}
    found = {name: train(wrap(seeded_model()), x) for name, wrap in wrappers.items()}
    torch.save(found, f"{sys.argv[1]}/rank{dist.get_rank()}.pt")
    check_dtensors()
    dist.destroy_process_group()
