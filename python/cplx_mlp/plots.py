"""Figures, drawn without pyplot and written whole."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cplx_mlp.diagnostic import WeightMeans, following
from cplx_mlp.files import PathLike, write_whole


def save(figure: Figure, path: PathLike) -> None:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=80)
    write_whole(path, image.getvalue())


def weights(panels: Mapping[str, Sequence[Sequence[WeightMeans]]]) -> Figure:
    """Mean |W|, |Re W| and |Im W| by epoch: a panel a title, and in it three lines a run."""
    figure = Figure(figsize=(0.6 + 4.4 * len(panels), 3.6), layout="constrained")
    for axes, (title, histories) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for history in histories:
            lines = [
                *axes.plot([means["abs"] for means in history], color="0.3", linewidth=1),
                *axes.plot([means["re"] for means in history], color="C0", linewidth=1),
                *axes.plot([means["im"] for means in history], "--", color="C1", linewidth=1),
            ]
        score = sum(map(following, histories)) / len(histories)
        axes.set_title(f"{title}\nfollowing {score:.3f}", parse_math=False, fontsize=10)
        axes.set(xlabel="epoch", ylabel="mean over all weights")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(lines, ["|W|", "|Re W|", "|Im W|"])
    return figure
