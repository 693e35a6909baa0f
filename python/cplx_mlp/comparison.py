"""Does a task gain from complex weights? Matched models over several seeds, and a verdict."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from scipy.special import stdtrit

from cplx_mlp.diagnostic import following
from cplx_mlp.scores import ACCURACY, Guess
from cplx_mlp.training import Run

FORMAT_VERSION = 1
CONFIDENCE = 0.95


def difference(a: Sequence[float], b: Sequence[float]) -> tuple[float, float]:
    """The mean of a - b, and the half-width of its interval: Student's t on the pairs.

    The two runs of a seed see their batches in the same order.
    """
    gaps = [x - y for x, y in zip(a, b, strict=True)]
    quantile = float(stdtrit(len(gaps) - 1, (1 + CONFIDENCE) / 2))
    return statistics.fmean(gaps), quantile * statistics.stdev(gaps) / math.sqrt(len(gaps))


def summarise(
    pairs: Sequence[tuple[Run, Run]], test_samples: int, guess: Guess | None = None
) -> dict[str, Any]:
    """`pairs` holds the complex run and the real run of each seed."""
    complex_runs, real_runs = zip(*pairs, strict=True)
    metric, sides = complex_runs[0].metric, (_side(complex_runs), _side(real_runs))
    scores = [
        (ours.test_score, twin.test_score)
        for ours, twin in pairs
        if ours.test_score is not None and twin.test_score is not None
    ]
    mean, interval, verdict = None, None, "no verdict: fewer than two seeds finished on both sides"
    if len(scores) >= 2:
        mean, margin = difference(*zip(*scores, strict=True))
        # Seeds that all agree do not make the test split any finer than one sample.
        margin = max(margin, 1 / test_samples if metric is ACCURACY else 0)
        interval = [mean - margin, mean + margin]
        verdict = "no clear difference"
        if abs(mean) > margin * (1 + 1e-9):
            verdict = f"{'complex' if metric.sign * mean > 0 else 'real'} weights do better"
        if guess and not any(guess.is_beaten_by(side["mean"], metric) for side in sides):
            verdict = f"neither model learned: ignoring the input scores {metric.text(guess.score)}"
    follows = [following(run.weights) for run in complex_runs if not run.failure]
    return {
        "format_version": FORMAT_VERSION,
        "verdict": verdict,
        "metric": f"test_{metric.key}",
        "guess": guess and guess.score,
        "difference": mean,
        "interval": interval,
        "confidence": CONFIDENCE,
        "seeds_compared": len(scores),
        "test_samples": test_samples,
        "following": statistics.fmean(follows) if follows else None,
        "complex": sides[0],
        "real": sides[1],
    }


def _side(runs: Sequence[Run]) -> dict[str, Any]:
    scores = [run.test_score for run in runs if run.test_score is not None]
    return {
        "mean": statistics.fmean(scores) if scores else None,
        "sd": statistics.stdev(scores) if len(scores) > 1 else None,
        "best": (max if runs[0].metric.sign > 0 else min)(scores, default=None),
        "failed": len(runs) - len(scores),
        "runs": [run.metrics() for run in runs],
    }
