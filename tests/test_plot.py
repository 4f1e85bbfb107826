from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import subgrad as sg

t, w = sg.Variable(), sg.Variable(2)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def test_the_fan_spans_the_subdifferential(ax):
    assert sg.plot.supporting_lines(sg.maximum(t, 2 * t), 0, ax=ax) is ax
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in ax.lines[:-2]]
    assert (min(slopes), max(slopes)) == pytest.approx((1, 2))


def test_the_graph_rises_at_a_kink_between_samples(ax):
    x, slopes = sg.plot.subdifferential_graph(abs(t - 0.12345), ax=ax).lines[-1].get_data()
    jump = np.argmax(np.diff(slopes))
    assert_allclose(x[jump : jump + 2], 0.12345, atol=1e-9)


def test_the_subdifferential_in_the_plane(ax):
    outline = sg.plot.subdifferential(sg.norm2(w) + w[0], [0, 0], ax=ax).patches[0].get_xy()
    assert_allclose(np.linalg.norm(outline - [1, 0], axis=1), 1)


def test_runs(ax):
    f = sg.norm1(w - 0.3) + 1
    run = sg.minimize(f, method="subgradient", step=0.25, radius=1, max_iter=20, record=True)
    assert_allclose(sg.plot.iterates(f, run, ax=ax).lines[0].get_xydata(), run.history.x)
    ax.clear()
    best = sg.plot.convergence(run, optimum=1, ax=ax).lines[0].get_ydata()
    assert best[-1] == run.fun - 1
    with pytest.raises(ValueError, match="record=True"):
        sg.plot.convergence(sg.minimize(f))
    with pytest.raises(ValueError, match="1 real variable"):
        sg.plot.supporting_lines(f)


def test_paths_and_curves_keep_names_as_text(ax):
    values, names = np.array([1.0, 0.1, 0.0]), np.array(["$a^$", "_b"])
    path = SimpleNamespace(
        values=values,
        coefs=np.array([[0, 0], [1, 0.5], [2, 1]]),
        parameter="alpha",
        feature_names=names,
    )
    assert [text.get_text() for text in sg.plot.path(path, ax).get_legend().get_texts()] == list(
        names
    )
    model = SimpleNamespace(
        values_=values, mean_scores_=-values, score_errors_=values, best_value_=0.1, path_=path
    )
    assert sg.plot.cv_curve(model, ax.twinx()).lines[-1].get_xdata()[0] == 0.1
