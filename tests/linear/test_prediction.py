"""Scores, probabilities and margins from given weights."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

from fastclf import Perceptron, SGDClassifier


def with_weights(coef, intercept, model=None):
    n, n_columns = np.shape(coef)
    labels = np.arange(max(n, 2))
    model = (model or Perceptron()).partial_fit(np.ones((len(labels), n_columns)), labels, labels)
    model.coef_, model.intercept_ = coef, intercept
    return model


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "n_columns"), [(1, 1), (1, 37), (3, 8), (7, 300), (18, 5), (34, 32)])
def test_scores_equal_numpy_in_any_batch(isa, form, dtype, n, n_columns):
    rng = np.random.default_rng(0)
    shapes = (3000, n_columns), (n, n_columns), n
    X, coef, intercept = (rng.normal(size=shape).astype(dtype) for shape in shapes)
    model = with_weights(np.asfortranarray(coef), intercept)
    scores = model.decision_function(form(X))
    expected = (X.astype(float) @ coef.T + intercept).squeeze()
    assert scores.dtype == dtype
    np.testing.assert_allclose(scores, expected, 1e-7, 1e-12)
    np.testing.assert_array_equal(model.decision_function(form(X[77:78])), scores[77:78])
    labels = scores > 0 if n == 1 else scores.argmax(axis=1)
    np.testing.assert_array_equal(model.predict(form(X)), labels)


def test_a_tie_goes_to_the_first_class():
    assert with_weights([[1]], [0]).predict([[0]]).tolist() == [0]
    assert with_weights([[0], [1], [1]], [0, 0, 0]).predict([[0], [1]]).tolist() == [0, 1]


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
@pytest.mark.parametrize("n", [1, 4])
def test_probabilities_equal_scikit_learn(loss, n):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 3)), (rng.normal(size=(n, 3)), rng.normal(size=n) - 1)
    ours = with_weights(*weights, SGDClassifier(loss))
    expected = with_weights(*weights, linear_model.SGDClassifier(loss)).predict_proba(X)
    np.testing.assert_allclose(ours.predict_proba(X), expected, atol=1e-12)
    np.testing.assert_allclose(np.exp(ours.predict_log_proba(X)), expected, atol=1e-12)


def test_probabilities_survive_extreme_scores():
    model = with_weights([[1], [1], [2]], [0, np.log(3), 0], SGDClassifier("log_loss"))
    np.testing.assert_allclose(model.predict_proba([[-2000]]), [[0.25, 0.75, 0]])
    assert model.predict_log_proba([[-2000]])[0, 2] == pytest.approx(-2000 - np.log(4))
    binary = with_weights([[1]], [0], SGDClassifier("log_loss"))
    assert binary.predict_proba([[1e6], [-1e6]]).tolist() == [[0, 1], [1, 0]]


def test_only_some_losses_have_probabilities():
    for model in (Perceptron(), SGDClassifier()):
        assert not hasattr(model, "predict_proba")
        assert not hasattr(model, "predict_log_proba")


def test_margin_is_the_signed_distance_to_the_nearest_boundary():
    binary = with_weights([[3, 4]], [-5])
    assert binary.margin([[3, 4], [3, 4], [0, 0]], [1, 0, 0]).tolist() == [4, -4, 1]
    three = with_weights([[-1], [0], [2]], [0, 1, -5])  # boundaries at -1 and 3
    assert three.margin([[0], [2.5], [4], [-3]], [1, 1, 1, 0]).tolist() == [1, 0.5, -1, 2]
    assert with_weights([[0]], [0]).margin([[1]], [1]).tolist() == [0]


def test_sparsify_and_densify_keep_the_model():
    model = with_weights(np.array([[0.0, 2, 0]]), np.array([1.0])).sparsify()
    assert model.coef_.nnz == 1
    assert pickle.loads(pickle.dumps(model)).decision_function([[5, 1, 5]]).tolist() == [3]
    assert model.densify().coef_.tolist() == [[0, 2, 0]]


def test_bad_rows_and_weights_are_named():
    model = with_weights([[0, 1e300]], [0])
    with pytest.raises(ValueError, match="NaN in row 1, column 0"):
        model.predict([[0, 0], [np.nan, 0]])
    with pytest.raises(ValueError, match="overflows in row 2"):
        model.predict([[0, 0], [0, 1], [0, 1e300], [0, 0]])
    model.coef_ = np.ones((1, 5))
    with pytest.raises(ValueError, match="must have the shapes"):
        model.predict([[0, 0]])
