import socket
from concurrent.futures import ThreadPoolExecutor

import torch

import cplx_kernels as ck
from tests.ops.norm.two_ranks import RUNS, seeded, train
from tests.oracle import assert_close
from tests.pytorch.models import run_python


def test_two_unequal_shards_give_the_result_of_one_process(tmp_path, monkeypatch):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", loopback)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda r: run_python("-m", "tests.ops.norm.two_ranks", tmp_path, r), (0, 1)))
    ranks = [torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1)]
    for (_, whiten, _), first, second in zip(RUNS, *ranks, strict=True):
        by_sample, shared = train(*seeded(whiten))
        for expected, *halves in zip(by_sample, first[0], second[0], strict=True):
            assert_close(torch.cat(halves), expected, 1e-5)
        for expected, a, b in zip(shared, first[1], second[1], strict=True):
            assert torch.equal(a, b)
            assert_close(a, expected, 1e-5)


def test_conversion_keeps_the_tensors_and_alone_it_is_a_batch_norm():
    model, x, _ = seeded(whiten=True)
    old = model[0]
    new = ck.nn.SyncBatchNorm.convert_sync_batchnorm(model)[0]
    assert isinstance(new, ck.nn.SyncBatchNorm)
    kept, tensors = (layer.state_dict(keep_vars=True) for layer in (new, old))
    assert all(kept[name] is tensor for name, tensor in tensors.items())
    assert torch.equal(new(x), old(x))


def test_on_a_card_it_never_waits_for_the_host(monkeypatch):
    """A meta tensor has no values, so reading one raises."""
    for name, value in {
        "is_initialized": True,
        "get_world_size": 2,
        "get_rank": 1,
        "all_reduce": None,
    }.items():
        monkeypatch.setattr(torch.distributed, name, lambda *_, value=value, **__: value)
    layer = ck.nn.SyncBatchNorm(3, momentum=None, device="meta", activation="relu")
    x = torch.empty(4, 3, 5, dtype=torch.complex64, device="meta", requires_grad=True)
    layer(x).real.sum().backward()
    assert x.grad.shape == x.shape
