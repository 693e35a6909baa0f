"""The weights that a run goes back to: at its end, and after an epoch that diverges."""

import copy
import math
import statistics
from collections.abc import Sequence

from cplx_mlp.model import MLP


class Checkpoint:
    """Holds the initial weights, as epoch 0, until an epoch is kept. A higher score is better."""

    def __init__(self, model: MLP) -> None:
        self.epoch = 0
        self.score = -math.inf
        self._model = model
        self._weights = copy.deepcopy(model.state_dict())
        self._first_loss: float | None = None

    def diverged(self, losses: Sequence[float], score: float) -> bool:
        """Whether an epoch with these batch losses and this validation score went wrong."""
        if self._first_loss is None:
            # One batch is a noisy yardstick, hence the margin.
            return statistics.fmean(losses) > 1.5 * losses[0]
        return score < self.score and statistics.fmean(losses) > self._first_loss

    def keep(self, epoch: int, losses: Sequence[float], score: float) -> None:
        self.epoch, self.score = epoch, score
        self._weights = copy.deepcopy(self._model.state_dict())
        if self._first_loss is None:
            self._first_loss = statistics.fmean(losses)

    def restore(self) -> None:
        self._model.load_state_dict(self._weights)
