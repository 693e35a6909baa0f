"""Does a task gain from complex weights? Matched models over several seeds, and a verdict."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from scipy.special import stdtrit

from cplx_mlp.diagnostic import following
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


def summarise(pairs: Sequence[tuple[Run, Run]], test_samples: int) -> dict[str, Any]:
    """`pairs` holds the complex run and the real run of each seed."""
    complex_runs, real_runs = zip(*pairs, strict=True)
    scores = [
        (ours.test_accuracy, twin.test_accuracy)
        for ours, twin in pairs
        if ours.test_accuracy is not None and twin.test_accuracy is not None
    ]
    mean, interval, verdict = None, None, "no verdict: fewer than two seeds finished on both sides"
    if len(scores) >= 2:
        mean, margin = difference(*zip(*scores, strict=True))
        # Seeds that all agree do not make the test split any finer than one sample.
        margin = max(margin, 1 / test_samples)
        interval = [mean - margin, mean + margin]
        verdict = "no clear difference"
        if abs(mean) > margin * (1 + 1e-9):
            verdict = f"{'complex' if mean > 0 else 'real'} weights do better"
    follows = [following(run.weights) for run in complex_runs if not run.failure]
    return {
        "format_version": FORMAT_VERSION,
        "verdict": verdict,
        "difference": mean,
        "interval": interval,
        "confidence": CONFIDENCE,
        "seeds_compared": len(scores),
        "test_samples": test_samples,
        "following": statistics.fmean(follows) if follows else None,
        "complex": _side(complex_runs),
        "real": _side(real_runs),
    }


def _side(runs: Sequence[Run]) -> dict[str, Any]:
    scores = [run.test_accuracy for run in runs if run.test_accuracy is not None]
    return {
        "mean": statistics.fmean(scores) if scores else None,
        "sd": statistics.stdev(scores) if len(scores) > 1 else None,
        "best": max(scores, default=None),
        "failed": len(runs) - len(scores),
        "runs": [run.metrics() for run in runs],
    }
