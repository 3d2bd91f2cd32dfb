"""Every way of training, on two worker processes over loopback."""

import os
import signal
import threading
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from models import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastclf
from fastclf import (
    DecisionTreeClassifier,
    HistGradientBoostingClassifier,
    KNeighborsClassifier,
    LinearSVC,
    LogisticRegression,
    Perceptron,
    RandomForestClassifier,
    SGDClassifier,
    distributed,
    make_pipeline,
)
from fastclf._core.estimator import clone
from fastclf._core.threads import Job
from fastclf.datasets import load_penguins
from fastclf.distributed import residents
from fastclf.model_selection import GridSearchCV, evaluate
from fastclf.model_selection.problem import Problem
from fastclf.preprocessing import TableEncoder

pytestmark = pytest.mark.xdist_group("cluster")

X, y = blobs(6000, 4)
X = (X + 3 * np.random.default_rng(1).normal(size=X.shape)) / 4
X, y = X[y.argsort(kind="stable")], np.array(["a", "b", "c"])[np.sort(y)]
CHUNKS = (1500, 0, 3, 3497, 1000)  # empty, unequal, and each without some class
MODELS = [
    Perceptron(average=True, max_iter=5, tol=None),
    SGDClassifier("log_loss", alpha=0.01, random_state=0),
    LogisticRegression(class_weight="balanced"),
    LinearSVC(),
    RandomForestClassifier(41, min_samples_leaf=10, random_state=0),
    HistGradientBoostingClassifier(max_iter=6, max_leaf_nodes=5, subsample=0.8, random_state=0),
]


def spread(array):
    return da.from_array(array, (CHUNKS, *[2] * (array.ndim - 1)))


@pytest.fixture(scope="module")
def running():
    where = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 100}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(running):
    return with_two_workers(running)


def with_two_workers(client):
    try:
        client.wait_for_workers(2, 15)
    except TimeoutError:  # Dask does not always restart a killed worker
        client.cluster.scale(len(client.cluster.worker_spec) + 1)
        client.wait_for_workers(2, 120)
    return client


def kill(pids):
    for pid in pids:
        os.kill(pid, signal.SIGKILL)


def pids(client):
    return list(client.run(os.getpid).values())


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_an_ordinary_model_as_good_as_one_machines(client, model, tmp_path):
    fitted = distributed.fit(model, spread(X), spread(y), client=client)
    assert fitted.get_params() == model.get_params()
    test, truth = blobs(20_000, 4, seed=5)
    test, truth = (
        (test + 3 * np.random.default_rng(2).normal(size=test.shape)) / 4,
        fitted.classes_[truth],
    )
    assert fitted.score(test, truth) > clone(model).fit(X, y).score(test, truth) - 0.005
    fastclf.save(fitted, tmp_path / "model")
    lazy = distributed.predict(fastclf.load(tmp_path / "model"), spread(X))
    assert_array_equal(client.compute(lazy).result(), fitted.predict(X))


def test_tables_whose_partitions_lack_levels(client):
    table, species = load_penguins()
    frame = pd.DataFrame(table)
    parts, weights = dd.from_pandas(frame.assign(species=species), 4), np.arange(344) % 3.0
    boosting = HistGradientBoostingClassifier(max_iter=4, class_weight="balanced", random_state=0)
    fitted = distributed.fit(
        boosting, parts, "species", dd.from_pandas(pd.Series(weights), 4), client=client
    )
    expected = clone(boosting).fit(frame, species, weights).predict_proba(frame)
    # The baseline adds up the weights in another order.
    assert_allclose(
        client.compute(distributed.predict_proba(fitted, parts)).result(), expected, 1e-12
    )
    for model in RandomForestClassifier(20), make_pipeline(TableEncoder(), SGDClassifier()):
        assert distributed.fit(model, parts, "species", client=client).score(frame, species) > 0.95


def test_sparse_rows_and_a_class_of_one_row(client):
    labels = np.where(np.arange(len(y)) == 7, "z", y)
    rows = spread(X).rechunk({1: -1}).map_blocks(sparse.csr_array, meta=sparse.csr_array((0, 0)))
    fitted = distributed.fit(LogisticRegression(), rows, spread(labels), client=client)
    assert (
        abs(fitted.predict_proba(X) - LogisticRegression().fit(X, labels).predict_proba(X)).mean()
        < 0.01
    )


def test_boosting_stops_early(client):
    model = HistGradientBoostingClassifier(
        learning_rate=1, max_leaf_nodes=4, early_stopping=True, n_iter_no_change=2
    )
    fitted = distributed.fit(
        model.set_params(random_state=0), spread(X), spread(y == "a"), client=client
    )
    assert fitted.n_iter_ + 1 == len(fitted.validation_score_) < 60
    assert fitted.validation_score_[-1] > fitted.validation_score_[0] + 0.1


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_sharded_neighbours_are_exact_with_ties(client, weights):
    model, tied = KNeighborsClassifier(7, weights=weights), X.round()
    sharded = distributed.fit(model, spread(tied), spread(y), client=client)
    queries, whole = da.from_array(tied[::20], ((100, 0, 200), 4)), model.fit(tied, y)
    lazy = [
        *sharded.kneighbors(queries),
        sharded.predict(queries),
        distributed.predict_proba(sharded, queries),
    ]
    expected = [
        *whole.kneighbors(tied[::20]),
        whole.predict(tied[::20]),
        whole.predict_proba(tied[::20]),
    ]
    np.testing.assert_equal(client.gather(client.compute(lazy)), expected)


def test_folds_run_on_the_workers_with_one_core_and_one_copy_of_the_data(client, monkeypatch):
    model, sent = DecisionTreeClassifier(max_depth=3, random_state=0), []
    state = Problem.__getstate__
    monkeypatch.setattr(Problem, "__getstate__", lambda self: sent.append(1) or state(self))

    def where(*_):
        return os.getpid() + Job(8).n_threads / 10

    with distributed.cluster(client):
        ranking = fastclf.compare(X, y, [model, Perceptron()], verbose=False)
        assert len(sent) == 1
        search = GridSearchCV(model, {"max_depth": [1, 2]}, scoring=where).fit(X, y)
    assert search.cv_results_["split0_test_score"][0] in [p + 0.1 for p in pids(client)]
    assert_array_equal(
        ranking["DecisionTreeClassifier"].predictions, evaluate(model, X, y).predictions
    )


def test_boosting_gives_one_machines_model_despite_a_killed_worker(client, monkeypatch):
    calls, call = iter(range(10**6)), residents.Residents.__call__

    def fatal(self, *arguments):
        if next(calls) == 50:
            kill(pids(client)[:1])
        return call(self, *arguments)

    monkeypatch.setattr(residents.Residents, "__call__", fatal)
    fitted = distributed.fit(MODELS[-1], spread(X), spread(y), client=client)
    assert next(calls) > 50
    assert_array_equal(
        fitted.decision_function(X), clone(MODELS[-1]).fit(X, y).decision_function(X)
    )


def test_a_killed_worker_does_not_change_the_others(client):
    model = SGDClassifier(max_iter=40, tol=None, random_state=0)
    expected = distributed.fit(model, spread(X), spread(y), client=client).coef_
    sharded = distributed.fit(KNeighborsClassifier(), spread(X), spread(y), client=client)
    killer = threading.Timer(0.3, kill, [pids(client)[:1]])
    killer.start()
    assert_array_equal(distributed.fit(model, spread(X), spread(y), client=client).coef_, expected)
    killer.join()
    found = client.compute(sharded.predict(spread(X))).result()
    assert_array_equal(found, KNeighborsClassifier().fit(X, y).predict(X))


def test_bad_input(client):
    with pytest.raises(TypeError, match="SVC cannot be fitted on partitions"):
        distributed.fit(fastclf.SVC(), spread(X), spread(y), client=client)
    with pytest.raises(TypeError, match="X must be a Dask array"):
        distributed.fit(Perceptron(), X, y, client=client)
    gaps = np.where(np.arange(6000)[:, None] == 5000, np.nan, X)
    with pytest.raises(ValueError, match="NaN in row 5000"):
        distributed.fit(Perceptron(), spread(gaps), spread(y), client=client)


def test_folds_survive_the_loss_of_every_worker(client):
    doomed = pids(client)

    def lose_all():
        kill(doomed)
        client.cluster.scale(len(client.cluster.worker_spec) + 1)

    def slow(*_):
        time.sleep(60 * (os.getpid() in doomed))
        return 1

    killer = threading.Timer(1, lose_all)
    with distributed.cluster(client):
        killer.start()
        assert GridSearchCV(Perceptron(), {"eta0": [1, 2]}, scoring=slow).fit(X, y).best_score_ == 1
    killer.join()
