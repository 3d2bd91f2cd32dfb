"""Training from a file in batches."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from models import blobs, each
from sklearn.base import BaseEstimator

from fastclf import LinearSVC, MLPClassifier, Perceptron, SGDClassifier, make_pipeline
from fastclf.io import fit_stream, iter_batches
from fastclf.preprocessing import TableEncoder
from fastclf.text import TextVectorizer

model = each(
    [
        Perceptron(average=True),
        SGDClassifier("log_loss", average=True, random_state=0),
        MLPClassifier((16,), learning_rate_init=0.01, max_iter=5, tol=0, random_state=0),
    ]
)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_file_sorted_by_label_trains_as_well_as_memory(model, tmp_path):
    X, y = blobs(20_000, 4)
    table = pd.DataFrame(X + 3 * np.random.default_rng(1).normal(size=X.shape)).add_prefix("c")
    table["colour"] = np.array(["red", "blue", None])[(y + (X[:, 0] > 0)) % 3]
    labels = np.array(["c", "a", "b"])[y]
    table.assign(y=labels).iloc[y.argsort()].to_csv(tmp_path / "t.csv", index=False)
    pipeline = make_pipeline(TableEncoder(), model)
    batches = iter_batches(tmp_path / "t.csv", "y", batch_size=1000)
    streamed = fit_stream(pipeline, batches, buffer_mb=0.1, scratch=tmp_path)
    assert not pipeline.__sklearn_is_fitted__()
    assert streamed.score(table, labels) > pipeline.fit(table, labels).score(table, labels) - 0.005
    assert streamed[0].transform(table).shape[1] == 4 + 4
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_hashed_text_needs_one_pass():
    batches = (([f"win cash {k}", f"see you {k}"] * 50, ["spam", "ham"] * 50) for k in range(9))
    model = fit_stream(make_pipeline(TextVectorizer(n_features=256), Perceptron()), batches)
    assert model.predict(["cash", "see you"]).tolist() == ["spam", "ham"]


def test_columns_are_matched_by_name():
    a = np.arange(100) % 2
    model = fit_stream(Perceptron(), [({"a": a, "b": 1 - a}, a), ({"b": 1 - a, "a": a}, a)])
    assert model.score({"b": 1 - a, "a": a}, a) == 1


def test_memory_does_not_grow_with_the_rows():
    X, y = blobs(2000, 50)
    tracemalloc.start()
    fit_stream(Perceptron(), ((X.copy(), y) for _ in range(100)), epochs=1, buffer_mb=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * X.nbytes / 4


def test_bad_input():
    X, y = blobs()
    with pytest.raises(TypeError, match="LinearSVC cannot learn in batches"):
        fit_stream(LinearSVC(), [(X, y)])
    with pytest.raises(TypeError, match="cannot be a generator"):
        fit_stream(make_pipeline(TableEncoder(), Perceptron()), iter([(X, y)]))
    with pytest.raises(ValueError, match="NaN in row 150, column 0"):
        fit_stream(Perceptron(), [(X, y), (X * np.nan, y)])
    with pytest.raises(ValueError, match="no rows"):
        fit_stream(Perceptron(), [])


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_every_row_comes_once_an_epoch_and_keeps_its_precision(offset):
    class Recorder(BaseEstimator):
        def partial_fit(self, X, y, classes):
            seen.append(np.column_stack([X, y]))

    seen, rows = [], np.arange(3000.0)
    batches = [(np.c_[part + offset, -part], part % 3) for part in np.array_split(rows, 7)]
    fit_stream(Recorder(), batches, epochs=2, buffer_mb=0.01)
    found = np.vstack(seen)
    expected = np.c_[rows + offset, -rows, rows % 3].repeat(2, axis=0)
    assert len(seen) > 4
    np.testing.assert_array_equal(found[found[:, 0].argsort()], expected)
