import importlib.util

import pytest
import torch

collect_ignore_glob = [] if importlib.util.find_spec("triton") else ["*"]


@pytest.fixture
def card(tmp_path, monkeypatch):
    """The device, as a new process on a new card would find it. It always has a folder."""
    from cplx_kernels.gpu import devices, replay, trust

    device = devices.device_at(torch.cuda.current_device() if torch.cuda.is_available() else -1)
    monkeypatch.setattr(device, "folder", tmp_path / "card")
    monkeypatch.setattr(device, "chip", device.chip._replace(winners={}))
    monkeypatch.setattr(replay, "_replays", {})
    monkeypatch.setattr(replay, "_warned_of", set())
    monkeypatch.setattr(trust, "_verdicts", {})
    return device
