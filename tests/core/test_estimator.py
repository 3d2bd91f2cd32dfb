import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import sklearn.exceptions

from fastclf._core.estimator import Estimator, clone, fitting
from fastclf._core.params import NONE, fraction, integer, param, real, seed_from
from fastclf.exceptions import NotFittedError


@dataclass(eq=False, repr=False)
class Model(Estimator):
    size: object = param(1, integer(1) | fraction() | NONE)
    inner: object = None

    @fitting
    def fit(self, value):
        self.value_ = value
        self._cache["derived"] = 1 / value
        return self


def test_parameters_nest():
    model = Model(inner=Model()).set_params(inner__size=3, inner=Model(size=2), size=None)
    assert model.get_params()["inner__size"] == 3
    assert repr(clone(model.fit(1))) == "Model(size=None, inner=Model(size=3))"
    assert not hasattr(clone(model), "value_")


def test_an_unknown_parameter_changes_nothing():
    model = Model()
    with pytest.raises(ValueError, match="'sise'"):
        model.set_params(size=2, sise=2)
    assert model.size == 1


@pytest.mark.parametrize("size", [0, True, 1.5, np.nan, "1", 2**63])
def test_a_bad_value_is_named_at_fit(size):
    with pytest.raises(ValueError, match=r"'size' parameter of Model must be an integer .* Got"):
        Model(size).fit(1)


def test_interval_ends():
    assert [real(0, 1, "(]").accepts(v) for v in (0, 0.5, 1)] == [False, True, True]
    assert [real(0).accepts(v) for v in (0, np.inf)] == [True, False]


def test_a_failed_fit_changes_nothing_and_a_pickle_drops_the_cache():
    model = Model().fit(2)
    with pytest.raises(ZeroDivisionError):
        model.fit(0)
    assert (model.value_, model._cache) == (2, {"derived": 0.5})
    assert pickle.loads(pickle.dumps(model))._cache == {}


def test_not_fitted_is_caught_as_either_librarys_error():
    with pytest.raises(sklearn.exceptions.NotFittedError) as caught:
        Model()._require_fitted()
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), NotFittedError)


def test_seeds_follow_their_source():
    for source in (np.random.RandomState, np.random.default_rng):
        assert seed_from(source(1)) == seed_from(source(1)) != seed_from(source(2))
