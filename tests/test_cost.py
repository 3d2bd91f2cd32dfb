import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from fastclf import MinimumCostClassifier

rng = np.random.default_rng(0)
X = rng.standard_normal((300, 1))
y = np.where(X[:, 0] + rng.standard_normal(300) > 0, "ill", "fit")


def test_two_classes_get_the_threshold_that_the_costs_imply():
    model = MinimumCostClassifier(LogisticRegression(), cost=[[0, 1], [10, 0]]).fit(X, y)
    ill = model.predict_proba(X)[:, 1]
    assert_array_equal(model.predict(X) == "ill", ill > 1 / 11)
    assert_allclose(model.expected_costs(X), np.c_[10 * ill, 1 - ill])


def test_equal_costs_change_nothing():
    model = MinimumCostClassifier(LogisticRegression()).fit(X, y)
    assert_array_equal(model.predict(X), model.estimator_.predict(X))


def test_errors_name_the_cause_and_keep_the_model():
    model = MinimumCostClassifier(LogisticRegression()).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=r"cost has shape \(3, 3\)"):
        model.set_params(cost=np.eye(3)).fit(-X, y)
    assert_array_equal(model.predict(X), before)
    with pytest.raises(ValueError, match="predict_proba"):
        MinimumCostClassifier(SVC()).fit(X, y)
