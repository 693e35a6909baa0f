import numpy as np
import torch

from cplx_mlp import plots


def test_the_confusion_matrix_has_a_row_for_each_true_class():
    y, predicted = torch.tensor([0, 0, 0, 0, 1, 2]), torch.tensor([0, 1, 1, 1, 1, -1])
    figure = plots.confusion(predicted, y, ["$\\x$", "\x1b猫", 7])
    axes = figure.axes[0]
    assert axes.images[0].get_array().tolist() == [[0.25, 0.75, 0], [0, 1, 0], [0, 0, 0]]
    assert [(t.get_position(), t.get_text()) for t in axes.texts][1] == ((1, 0), "3")
    assert [t.get_text() for t in axes.get_yticklabels()] == ["$\\x$", "\\x1b猫", "7"]
    assert plots.png(figure).startswith(b"\x89PNG")


def test_of_many_classes_those_with_mistakes_are_shown():
    y = torch.arange(2000)
    axes = plots.confusion(y.where(y < 1990, 0), y, range(2000)).axes[0]
    assert [t.get_text() for t in axes.get_yticklabels()][-10:] == [*map(str, range(1990, 2000))]


def test_prediction_is_drawn_against_target_for_each_part():
    y = torch.tensor([[1 + 2j], [3 + 4j]])
    panels = plots.against_target(10 * y, y, ["y"]).axes
    points = [axes.lines[0].get_xydata() for axes in panels]
    assert np.array_equal(points, [[[1, 10], [3, 30]], [[2, 20], [4, 40]]])
