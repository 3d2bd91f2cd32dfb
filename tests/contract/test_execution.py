"""Where and how a model runs does not change its answers."""

import multiprocessing
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models import CLASSIFIERS, EXACT, blobs, each, scores
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastclf._core import dispatch
from fastclf._core.threads import Job

model = each(CLASSIFIERS)


def large(n_classes=4, dtype=np.float64):
    """Enough to use threads, with a width that no vector length divides."""
    X, y = blobs(6001, 37, n_classes)
    X += 3 * np.random.default_rng(1).standard_normal(X.shape)
    return X.astype(dtype), y


X, y = large()


@pytest.mark.parametrize(("n_classes", "dtype"), [(2, np.float32), (4, np.float64)])
def test_any_thread_count(model, isa, n_classes, dtype):
    X, y = large(n_classes, dtype)
    one, *more = (scores(model.set_params(n_jobs=n).fit(X, y), X[:999]) for n in (1, 2, 5))
    for result in more:
        assert_array_equal(result, one)


def test_any_instruction_set(model, isa):
    result = scores(clone(model).fit(X, y), X[:500])
    stored = pickle.dumps(model.fit(X, y))
    dispatch.use(dispatch.instruction_sets()[0])
    tolerance = 0 if isinstance(model, EXACT) else 1e-6 * np.abs(result).max()
    for other in (pickle.loads(stored), clone(model).fit(X, y)):
        assert_allclose(scores(other, X[:500]), result, rtol=0, atol=tolerance)


def test_a_row_does_not_depend_on_its_batch(model, isa):
    together = scores(model.fit(X, y), X[:2000])
    for rows in (slice(0, 1), slice(1999, 2000), slice(5, 22)):
        assert_array_equal(scores(model, X[rows]), together[rows])


def test_predictions_follow_the_scores(model):
    assert_array_equal(model.fit(X, y).predict(X[:500]), scores(model, X[:500]).argmax(axis=1))
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(X[:500]).sum(axis=1), 1)


def test_threads_may_share_a_model(model):
    expected = scores(model.fit(X, y), X[:500])
    shared = pickle.loads(pickle.dumps(model))  # so that they also race to rebuild its cache
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: scores(shared, X[:500]), range(8)):
            assert_array_equal(result, expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_after_fork(model):
    expected = scores(model.set_params(n_jobs=2).fit(X, y), X[:500])
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(scores(model.fit(X, y), X[:500]), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_ctrl_c_leaves_the_model_as_it_was(model, monkeypatch):
    small = blobs()
    before = scores(model.fit(*small), small[0])
    spread, first = Job._spread, iter([True])

    def interrupted(job, task, items, work):
        def signalling(item):
            if next(first, False):
                os.kill(os.getpid(), signal.SIGINT)
            return task(item)

        return spread(job, signalling, items, work)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Job, "_spread", interrupted)
        model.fit(np.tile(X, (8, 1)), np.tile(y, 8))
    assert_array_equal(scores(model, small[0]), before)


def test_a_progress_bar_only_when_verbose(model, capsys):
    model.fit(X, y).predict(X[:500])
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=True).fit(X, y).predict(X[:500])
    shown = capsys.readouterr()
    assert shown.out == ""
    assert "%|" in shown.err
