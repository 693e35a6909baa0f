import socket

import torch

from tests.pytorch.models import assert_same, batch, run_python, seeded_model
from tests.pytorch.two_ranks import train


def test_two_ranks_train_as_one_process_does(tmp_path, monkeypatch):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", loopback)
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    run_python(*torchrun, *rendezvous, "-m", "tests.pytorch.two_ranks", tmp_path)
    right = train(seeded_model(), batch(8))
    for rank in range(2):
        assert_same(torch.load(tmp_path / f"rank{rank}.pt"), {"ddp": right, "fsdp2": right})
