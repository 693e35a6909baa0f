"""`python -m cplx_kernels tune`, and the file of its winners."""

import json
import math

import pytest

from cplx_kernels.__main__ import main
from cplx_kernels._cli import tune
from cplx_kernels.gpu import library, replay, rule, tuning, winners
from cplx_kernels.gpu.routes import LIBRARY, Route
from tests.gpu.harness import DEVICE, assert_near, exact, multiply, normal

SMALL, MEDIUM = (Route("direct", "3xtf32", tile) for tile in (rule.SMALL, rule.MEDIUM))
KIND = "1x16x16x32 122 nn highest"
TUNE = ["tune", "--shape", "9,20,9", "--device", DEVICE, "--no-gradients", "--seconds", "0"]
on_triton = pytest.mark.parametrize("kernel", ["triton"], indirect=True)


@pytest.fixture(autouse=True)
def _few_tiles(monkeypatch):
    monkeypatch.setattr(tuning, "DIRECT_TILES", [rule.MEDIUM])


def timer(times):
    return lambda calls, **_: {name: times[name] for name in calls}


@pytest.mark.parametrize(
    ("times", "winner"),
    [((3, 2, 1), MEDIUM), ((3, 1, 2), LIBRARY), ((1, 0.99, 2), SMALL), ((math.nan,) * 3, None)],
)
def test_the_fastest_wins_unless_it_is_within_noise_of_the_rule(times, winner):
    routes = [SMALL, LIBRARY, MEDIUM]
    clock = timer(dict(zip(map(str, routes), times, strict=True)))
    sweep = tuning.sweep(normal(9, 20), normal(9, 20), "highest", True, clock)
    assert [trial.route for trial in sweep.trials] == routes
    assert (sweep.winner and sweep.winner.route) == winner


@on_triton
def test_a_winner_is_stored_and_then_used(card, kernel, monkeypatch, tmp_path, capsys):
    winners.write(card.folder, {"1x1x1x16 122 nn high": LIBRARY})
    times = {str(SMALL): 3e-6, "library": 2e-6, str(MEDIUM): 1e-6}
    monkeypatch.setattr(tune, "interleave", timer(times))
    assert main([*TUNE, "--out", str(tmp_path / "all.json")]) == 0
    assert f"{MEDIUM}: 1.0 us, 3.00x {SMALL}" in capsys.readouterr().out
    assert winners.read(card.folder) == {"1x1x1x16 122 nn high": LIBRARY, KIND: MEDIUM}
    (trials,) = json.loads((tmp_path / "all.json").read_text())["results"].values()
    assert {trial["route"]: trial["seconds"] for trial in trials} == times

    card.folder = None  # spares the probe
    x, w = normal(11, 17), normal(16, 17)
    assert_near(multiply(x, w), exact(x, w), 2e-6)
    (kept,) = replay._replays.values()
    assert kept.plan.launches[0].arguments["TILE_ROWS"] == MEDIUM.tile.rows


@on_triton
def test_a_wrong_route_is_neither_timed_nor_stored(card, kernel, monkeypatch, capsys):
    monkeypatch.setattr(library, "_multiply", lambda x, w, out: out.copy_(x @ w.mT * 1.0001))
    monkeypatch.setattr(tune, "interleave", timer({str(SMALL): 1.0, str(MEDIUM): 2.0}))
    assert main(TUNE) == 1
    assert "WRONG library: error 1.0e-04" in capsys.readouterr().out
    assert winners.read(card.folder) == {KIND: SMALL}


@on_triton
def test_a_busy_machine_stores_nothing(card, kernel, monkeypatch, capsys):
    monkeypatch.setattr(tune, "interleave", lambda calls, **_: dict.fromkeys(calls, math.nan))
    assert main([word for word in TUNE if word != "--no-gradients"]) == 1
    output = capsys.readouterr().out
    assert (output.count("void, so"), output.count("WRONG")) == (3, 0)
    assert "machine is busy" in output
    assert not (card.folder / winners.FILE).exists()


def test_a_cpu_cannot_be_tuned(capsys):
    assert main(["tune", "--device", "cpu"]) == 2
    assert "only the GPU kernels" in capsys.readouterr().err


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:40],
        lambda text: "[]",
        lambda text: "\udcff",
        lambda text: text.replace("3xtf32", "tf32"),  # would break the promise of "highest"
        lambda text: text.replace('"rows": 64', '"rows": 48'),
        lambda text: text.replace('"slices": 1', '"slices": 1.0'),
        lambda text: text.replace("direct", "sideways"),
        lambda text: text.replace("warps", "wraps"),
    ],
)
def test_a_damaged_file_is_ignored_with_a_warning(tmp_path, damage):
    winners.write(tmp_path, {KIND: MEDIUM})
    path = tmp_path / winners.FILE
    path.write_text(damage(path.read_text()), errors="surrogateescape")
    with pytest.warns(RuntimeWarning, match="winners.json is damaged"):
        assert winners.read(tmp_path) == {}
