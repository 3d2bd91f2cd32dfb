import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import dummy

from fastclf import DummyClassifier
from fastclf.metrics import accuracy_score, recall_score


def test_accuracy_hides_a_rare_class_that_recall_shows():
    X, y = np.zeros((1000, 1)), np.arange(1000) < 10
    predicted = DummyClassifier().fit(X, y).predict(X)
    assert accuracy_score(y, predicted) == 0.99
    assert recall_score(y, predicted) == 0


@pytest.mark.parametrize("strategy", ["prior", "most_frequent", "constant"])
def test_fixed_strategies_equal_scikit_learn(strategy):
    texts, y, weights = ["any", "thing", "at", "all"], ["a", "b", "b", "c"], [3, 1, 1, 1]
    ours, theirs = (
        kind(strategy=strategy, constant="c").fit(texts, y, weights)
        for kind in (DummyClassifier, dummy.DummyClassifier)
    )
    assert_array_equal(ours.predict(texts), theirs.predict(texts))
    assert_allclose(ours.predict_proba(texts), theirs.predict_proba(texts))


@pytest.mark.parametrize(("strategy", "share"), [("stratified", 0.1), ("uniform", 0.5)])
def test_random_strategies_draw_by_their_shares(strategy, share):
    X, y = np.zeros((10_000, 1)), np.arange(10_000) < 1000
    model = DummyClassifier(strategy=strategy, random_state=0).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(share, abs=0.02)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(share, abs=0.02)


def test_the_constant_must_be_a_class():
    with pytest.raises(ValueError, match=r"'constant' .* \[0, 1\]. Got 2"):
        DummyClassifier(strategy="constant", constant=2).fit([[0], [0]], [0, 1])
