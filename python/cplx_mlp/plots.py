"""Figures, drawn without pyplot. Users' text in them is never read as mathematics."""

import io
import warnings
from collections.abc import Mapping, Sequence

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from cplx_mlp.diagnostic import WeightMeans, following
from cplx_mlp.encoding import Label
from cplx_mlp.files import PathLike, write_whole
from cplx_mlp.terminal import printable
from cplx_mlp.training import Run

_MOST_CLASSES, _MOST_TARGETS, _MOST_POINTS = 40, 4, 3000


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    with warnings.catch_warnings():  # A letter that the font lacks is drawn as a box.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format="png", dpi=80)
    return image.getvalue()


def save(figure: Figure, path: PathLike) -> None:
    write_whole(path, png(figure))


def learning(run: Run, linear: float | None) -> Figure:
    """The training loss and the validation score by epoch, beside least squares' test score."""
    figure, (left, right) = _panels(2)
    epochs = range(1, len(run.losses) + 1)
    left.plot(epochs, run.losses, ".-")
    left.set(ylabel="training loss", yscale="log" if min(run.losses) > 0 else "linear")
    right.plot(epochs, run.validation_scores, ".-", label="validation")
    right.plot(
        run.kept_epoch or 0, run.test_score or 0, "*", ms=11, label="test, of the epoch kept"
    )
    right.set(ylabel=run.metric.title)
    _legend(right, linear)
    for axes in (left, right):
        axes.set(xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def confusion(predicted: Tensor, y: Tensor, labels: Sequence[Label]) -> Figure:
    """Counts of test samples. Of many classes, those with the most mistakes are shown."""
    mistakes = y[predicted != y].bincount(minlength=len(labels))
    shown = mistakes.argsort(descending=True, stable=True)[:_MOST_CLASSES].sort().values
    counts = torch.stack([(predicted[y == true, None] == shown).sum(0) for true in shown])
    shares = counts / y.bincount(minlength=len(labels))[shown, None].clamp(min=1)
    side = 3.6 + 0.17 * len(shown)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shares.numpy(), cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="share of the true class", shrink=0.8)
    for row, column in counts.nonzero().tolist() if len(shown) <= 16 else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(
            column, row, str(int(counts[row, column])), c=colour, ha="center", va="center", size=8
        )
    names = [_short(labels[number]) for number in shown]
    turn = 90 if max(map(len, names)) * len(names) > 10 * side - 6 else 0
    axes.set_xticks(range(len(shown)), names, rotation=turn, parse_math=False)
    axes.set_yticks(range(len(shown)), names, parse_math=False)
    part = f": the {len(shown)} of {len(labels):,} classes with the most mistakes"
    axes.set_title("Test split" + part * (len(shown) < len(labels)), size=10)
    axes.set(xlabel="predicted", ylabel="true")
    return figure


def against_target(predicted: Tensor, y: Tensor, labels: Sequence[Label]) -> Figure:
    """Prediction against target on the test split, for the first targets, or their two parts."""
    stride = -(-len(y) // _MOST_POINTS)
    parts = {"Re ": torch.real, "Im ": torch.imag} if y.is_complex() else {"": torch.real}
    curves = [(i, *part) for i in range(len(labels)) for part in parts.items()][:_MOST_TARGETS]
    figure, panels = _panels(len(curves), width=3.6)
    for axes, (i, prefix, part) in zip(panels, curves, strict=True):
        true = part(y[::stride, i])
        axes.plot(true, part(predicted[::stride, i]), ".", ms=3, alpha=0.4)
        axes.axline((float(true[0]),) * 2, slope=1, color="0.3", linewidth=0.8)
        axes.set_title(f"{prefix}{_short(labels[i])}, test split", parse_math=False, size=10)
        axes.set(xlabel="target", ylabel="prediction")
    return figure


def seeds(pairs: Sequence[tuple[Run, Run]], linear: float | None) -> Figure:
    """The test score of the complex and the real run of each seed. A failed run has no mark."""
    figure, (axes,) = _panels(1, width=5.5)
    for runs, kind, marker in zip(zip(*pairs, strict=True), ("complex", "real"), "os", strict=True):
        done = [run for run in runs if run.test_score is not None]
        points = [run.settings.seed for run in done], [run.test_score for run in done]
        label = kind + f" ({len(runs) - len(done)} failed)" * (len(done) < len(runs))
        axes.plot(*points, marker, fillstyle="full" if kind == "complex" else "none", label=label)
    axes.set(xlabel="seed", ylabel=f"test {pairs[0][0].metric.title}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(axes, linear)
    return figure


def weights(panels: Mapping[str, Sequence[Sequence[WeightMeans]]]) -> Figure:
    """Mean |W|, |Re W| and |Im W| by epoch: a panel a title, and in it three lines a run."""
    figure, row = _panels(len(panels))
    for axes, (title, histories) in zip(row, panels.items(), strict=True):
        for history in histories:
            lines = [
                *axes.plot([means["abs"] for means in history], color="0.3", linewidth=1),
                *axes.plot([means["re"] for means in history], color="C0", linewidth=1),
                *axes.plot([means["im"] for means in history], "--", color="C1", linewidth=1),
            ]
        if histories:
            title += f"\nfollowing {sum(map(following, histories)) / len(histories):.3f}"
            axes.legend(lines, ["|W|", "|Re W|", "|Im W|"])
        axes.set_title(printable(title), parse_math=False, fontsize=10)
        axes.set(xlabel="epoch", ylabel="mean over all weights")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _panels(count: int, width: float = 4.4) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(0.6 + width * count, 3.6), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _legend(axes: Axes, linear: float | None) -> None:
    if linear is not None:
        axes.axhline(linear, color="0.4", linestyle="--", linewidth=1, label="linear least squares")
    axes.legend(fontsize=9)


def _short(label: Label) -> str:
    text = " ".join(printable(str(label)).split())
    return text if len(text) <= 16 else text[:15] + "…"
