"""Each plot draws the numbers of its source, and renders."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastclf import (
    DecisionTreeClassifier,
    DecisionTreeClassifierCV,
    KNeighborsClassifierCV,
    Perceptron,
    compare,
    metrics,
    plot,
)
from fastclf.datasets import load_penguins
from fastclf.model_selection import GridSearchCV, cross_val_score, evaluate
from fastclf.preprocessing import permutation_importance

plt.switch_backend("agg")
TABLE, SPECIES = load_penguins()
NUMBERS, MEASURED = load_penguins(numeric=True)
STUMPS = DecisionTreeClassifier(max_depth=2, random_state=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def tree():
    return STUMPS.fit(TABLE, SPECIES)


def texts(ax):
    ax.figure.canvas.draw()
    return "\n".join(text.get_text() for text in ax.findobj(plt.Text))


@pytest.mark.parametrize("form", [dict, pd.DataFrame])
@pytest.mark.parametrize("columns", [None, ["island", "bill_length_mm"]])
def test_decision_boundary(tree, form, columns):
    shown = texts(plot.decision_boundary(tree, form(TABLE), SPECIES, columns=columns))
    assert all(word in shown for word in ["bill_length_mm", *tree.classes_])
    with pytest.raises(ValueError, match="no column 'beak'"):
        plot.decision_boundary(tree, TABLE, columns=["beak", "sex"])


def test_confusion_matrix(tree):
    ax = plt.subplots()[1]
    assert plot.confusion_matrix(tree, TABLE, SPECIES, ax=ax) is ax
    counts = np.asarray(metrics.confusion_matrix(SPECIES, tree.predict(TABLE)))
    assert {str(n) for n in counts[counts > 0]} <= set(texts(ax).split())


def test_curves_give_their_areas():
    truth, scores = SPECIES == "Gentoo", np.nan_to_num(TABLE["bill_length_mm"])
    assert f"{metrics.roc_auc_score(truth, scores):.3f}" in texts(plot.roc(truth, scores))
    area = metrics.average_precision_score(truth, scores)
    assert f"{area:.3f}" in texts(plot.precision_recall(truth, scores))
    result = evaluate(STUMPS, TABLE, truth)
    assert f"{result.score('roc_auc'):.3f}" in texts(plot.roc(result))


def test_tree_and_importances(tree):
    assert "flipper_length_mm" in texts(plot.tree(tree))
    widths = [bar.get_width() for bar in plot.importances(tree, top=None).patches]
    assert_allclose(widths, np.sort(tree.feature_importances_)[::-1])
    assert "shuffled" in texts(plot.importances(permutation_importance(tree, TABLE, SPECIES)))


def test_validation_curve_of_each_source():
    ax = plot.validation_curve(STUMPS, TABLE, SPECIES, param_name="max_depth", param_range=[1, 2])
    search = GridSearchCV(STUMPS, {"max_depth": [1, 2]}).fit(TABLE, SPECIES)
    for axes in ax, plot.validation_curve(search):
        (line,) = [line for line in axes.lines if line.get_label() == "held out"]
        assert_allclose(line.get_ydata(), search.cv_results_["mean_test_score"])
    for model in DecisionTreeClassifierCV(), KNeighborsClassifierCV([1, 3, 5]):
        ax = plot.validation_curve(model.fit(NUMBERS, MEASURED))
        assert_allclose(np.sort(ax.lines[0].get_ydata()), np.sort(model.cv_scores_))


def test_learning_curve_ends_at_the_cross_validated_score():
    ax = plot.learning_curve(STUMPS, TABLE, SPECIES)
    (line,) = [line for line in ax.lines if line.get_label() == "held out"]
    assert_allclose(line.get_ydata()[-1], cross_val_score(STUMPS, TABLE, SPECIES).mean())


def test_comparison():
    ranking = compare(TABLE, SPECIES, [STUMPS, Perceptron()], verbose=False)
    shown = texts(plot.comparison(ranking))
    assert all(name in shown and f"{s:.4f}" in shown for name, s in ranking.scores.items())


def test_names_are_not_read_as_formulas():
    assert r"\$\frac\$" in texts(plot.importances({r"$\frac$": 1.0}))
