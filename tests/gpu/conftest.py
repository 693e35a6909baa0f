import importlib.util

import pytest
import torch

from cplx_kernels._ops.conv import augmented
from cplx_kernels._runtime import trust

collect_ignore_glob = [] if importlib.util.find_spec("triton") else ["*"]


@pytest.fixture
def untrusted(monkeypatch):
    """No route has been checked, or warned of."""
    monkeypatch.setattr(trust, "lost", {})
    monkeypatch.setattr(trust, "_verdicts", {})


@pytest.fixture
def cpu_as_card(monkeypatch, untrusted):
    """CPU tensors take the routes in torch's ops that a card's would, and their checks."""
    monkeypatch.setattr(trust, "CARDS", ("cpu", "cuda"))
    monkeypatch.setattr(augmented, "_on_card", lambda tensor: True)


@pytest.fixture
def card(tmp_path, monkeypatch, untrusted):
    """The device, as a new process on a new card would find it. It always has a folder."""
    from cplx_kernels.gpu import devices, replay

    device = devices.device_at(torch.cuda.current_device() if torch.cuda.is_available() else -1)
    monkeypatch.setattr(device, "folder", tmp_path / "card")
    monkeypatch.setattr(device, "chip", device.chip._replace(winners={}))
    monkeypatch.setattr(replay, "_replays", {})
    return device
