"""Run once for each rank: trains on this rank's share of a batch, and saves what it finds."""

import sys

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import cplx_kernels as ck
from cplx_kernels._runtime import backends
from tests.ops.norm.cases import correlated, trained

#: Where the batch of 8 is cut in two, whether to whiten, and the back end.
RUNS = [(3, True, None), (0, True, None), (1, False, None), (3, True, "reference")]


def seeded(whiten):
    torch.manual_seed(0)
    norm = ck.nn.BatchNorm1d(3, whiten=whiten, activation=ck.nn.ModReLU(3, -0.2))
    x = correlated(8, 3, 5) + torch.arange(8)[:, None, None] * (1 + 0.5j)
    return torch.nn.Sequential(trained(norm)), x, torch.randn_like(x)


def train(model, x, grad, scale=1):
    """Results for each sample, and then those that all ranks share."""
    x = x.clone().requires_grad_()
    y = model(x)
    y.backward(scale * grad)
    shared = [t.clone() for t in (*(p.grad for p in model.parameters()), *model.buffers())]
    (first,) = torch.autograd.grad(getattr(model, "module", model)(x), x, grad, create_graph=True)
    (second,) = torch.autograd.grad(first, x, grad)
    return [y.detach(), x.grad / scale, second], shared


if __name__ == "__main__":
    folder, rank = sys.argv[1], int(sys.argv[2])
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=2, rank=rank)
    found = []
    for cut, whiten, backend in RUNS:
        model, x, grad = seeded(whiten)
        model = DistributedDataParallel(ck.nn.SyncBatchNorm.convert_sync_batchnorm(model))
        share = slice(cut, None) if rank else slice(cut)
        with backends.forced(backend or ck.backend_for(x)):
            # DistributedDataParallel takes the mean of the ranks' gradients.
            found.append(train(model, x[share], grad[share], scale=2))
    torch.save(found, f"{folder}/rank{rank}.pt")
    dist.destroy_process_group()
