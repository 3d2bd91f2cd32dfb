"""Jobs that are whole programs: streaming, clusters and the command line.

Run as `python -m benchmarks.scale JOB`. Each prints a Markdown table.
"""

import argparse
import compileall
import json
import pickle
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from . import datasets
from .process import python
from .records import Supply

N_COLUMNS, CHUNK_ROWS = 50, 100_000
_REPEATS = 3


def _rows(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy, linearly separated rows, of which any number can be drawn piece by piece."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, N_COLUMNS)).round(6)
    return X, (X @ np.linspace(-1, 1, N_COLUMNS) + 2 * rng.standard_normal(n_rows) > 0).astype(int)


def _print(header: str, rows: list[list[Any]]) -> None:
    names = header.split(", ")
    for row in (names, ["---"] * len(names), *rows):
        print("|", " | ".join(f"{v:.4g}" if isinstance(v, float) else str(v) for v in row), "|")


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


_STREAMERS = {
    "fastclf": """
import pandas, pyarrow.compute, pyarrow.csv  # as for the peer, imports are not timed
from fastclf import SGDClassifier
from fastclf.io import fit_stream, iter_batches
train = lambda: fit_stream(SGDClassifier(**params), iter_batches(path, "y"), epochs=epochs)
""",
    "fastclf train --stream": """
from fastclf import load
from fastclf.cli import main
def train():
    sys.argv[1:] = "train", path, "-t", "y", "-m", "sgd", "-p", "loss=log_loss", "--stream"
    sys.argv += "--epochs", str(epochs), "-o", path + ".model"
    assert not main()
    return load(path + ".model")
""",
    "pandas and scikit-learn": """
import pandas as pd
from sklearn.linear_model import SGDClassifier
def train():
    model = SGDClassifier(**params)
    for _ in range(epochs):
        for chunk in pd.read_csv(path, chunksize=50_000):
            y = chunk.pop("y")
            model.partial_fit(chunk, y, classes=[0, 1])
    return model
""",
    "fastclf in memory": """
from fastclf import SGDClassifier
from fastclf.io import read_table
train = lambda: SGDClassifier(max_iter=epochs, tol=None, **params).fit(*read_table(path, "y"))
""",
}
_MEASURE = """
import json, re, time
start = time.perf_counter()
model = train()
seconds = time.perf_counter() - start
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
import numpy as np
X, y = np.load(test + ".X.npy", "r"), np.load(test + ".y.npy")
print(json.dumps([seconds, peak, model.score(X, y)]))
"""
_CAP = "import resource; resource.setrlimit(resource.RLIMIT_DATA, ({0}, {0}))\n"
_LEAST_CAP = 2**29  # the libraries reserve most of this, whatever the file


def stream(n_rows: int = 4_600_000) -> None:
    """A CSV file of 50 columns, which is sorted by label for fastclf's streams. Linux only.

    The system holds those to a quarter of the file's size in memory, if it is 2 GB or more.
    """
    import pyarrow as pa
    from pyarrow import csv

    def write(path: Path, labels: list[Any]) -> None:
        with path.open("wb") as file:
            for wanted in labels:
                for seed in range(n_rows // CHUNK_ROWS):
                    X, y = _rows(CHUNK_ROWS, seed + 1)
                    kept = np.isin(y, wanted)
                    table = {f"c{j}": X[kept, j] for j in range(N_COLUMNS)} | {"y": y[kept]}
                    csv.write_csv(
                        pa.table(table), file, csv.WriteOptions(include_header=not file.tell())
                    )

    (X, y), rows = _rows(200_000, 0), []
    params = {"loss": "log_loss", "random_state": 0, "average": True}
    with TemporaryDirectory() as folder:
        write(mixed := Path(folder, "mixed.csv"), [[0, 1]])
        write(by_label := Path(folder, "sorted.csv"), [0, 1])
        test, size = str(Path(folder, "test")), mixed.stat().st_size
        np.save(f"{test}.X.npy", X)
        np.save(f"{test}.y.npy", y)
        for epochs in 1, 5:
            for name, code in _STREAMERS.items():
                is_stream = "stream" in code
                path, cap = (by_label, max(size // 4, _LEAST_CAP)) if is_stream else (mixed, -1)
                setting = f"path, test, epochs, params = {(str(path), test, epochs, params)}"
                printed = python(_CAP.format(cap) + setting + code + _MEASURE)
                seconds, *results = json.loads(printed.splitlines()[-1])
                speed, cap_mb = f"{n_rows * epochs / seconds:,.0f}", cap >> 20 if is_stream else ""
                rows.append([name, epochs, seconds, speed, cap_mb, *results])
        print(f"{n_rows:,} rows, {size / 2**20:,.0f} MB")
    _print("contender, epochs, seconds, rows a second, cap MB, peak MB, accuracy", rows)


def cluster(n_rows: int = 1_000_000) -> None:
    """Two worker processes of one thread, with the data already on them."""
    import dask.array as da
    from dask_ml import linear_model, wrappers
    from distributed import Client, wait
    from sklearn.linear_model import SGDClassifier
    from xgboost.dask import DaskXGBClassifier

    import fastclf
    from fastclf import distributed

    data, rows = datasets.synthetic(n_rows, 28, 100_000, Supply(1, None)), []
    sgd = {"loss": "log_loss", "max_iter": 5, "tol": None, "average": True, "random_state": 0}
    xgboost = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "learning_rate": 0.1}

    def incremental(X: Any, y: Any) -> Any:
        model = wrappers.Incremental(SGDClassifier(**sgd))
        for _ in range(sgd["max_iter"]):
            model.partial_fit(X, y, classes=[0, 1])
        return model.estimator_

    def ours(model: Any) -> Callable[..., Any]:
        return lambda X, y: distributed.fit(model, X, y)

    contenders = {
        "SGD, 5 epochs: fastclf": ours(fastclf.SGDClassifier(**sgd)),
        "SGD, 5 epochs: dask-ml Incremental": incremental,
        "logistic: fastclf": ours(fastclf.LogisticRegression()),
        "logistic: dask-ml (L-BFGS)": linear_model.LogisticRegression(solver="lbfgs").fit,
        "boosting: fastclf": ours(fastclf.HistGradientBoostingClassifier(early_stopping=False)),
        "boosting: XGBoost": DaskXGBClassifier(n_estimators=100, **xgboost).fit,
    }
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:

        def placed(array: np.ndarray) -> Any:
            blocks = np.array_split(array, 4)
            sent = zip(client.scatter(blocks), blocks, strict=True)
            return da.concatenate([da.from_delayed(f, b.shape, b.dtype) for f, b in sent]).persist()

        X, y = placed(data.X), placed(data.y)
        wait([X, y])
        for name, fit in contenders.items():
            fit(X[::200], y[::200])  # the workers import their libraries
            before = _received(client)
            seconds, model = _timed(lambda fit=fit: fit(X, y))
            megabytes = (_received(client) - before) / 1e6
            accuracy = np.mean(np.asarray(model.predict(placed(data.X_test))) == data.y_test)
            rows.append([name, seconds, float(accuracy), megabytes])
    _print("fit, seconds, accuracy, MB over loopback", rows)
    _print("message, bytes", _messages(data))


def _received(client: Any) -> int:
    import psutil

    return psutil.net_io_counters(pernic=True)["lo"].bytes_recv


def _messages(data: Any) -> list[list[Any]]:
    """What one worker exchanges in one round."""
    import dask.array as da

    import fastclf
    from fastclf import distributed
    from fastclf.distributed.residents import Residents

    sizes, call = [], Residents.__call__

    def counted(self: Residents, *arguments: Any) -> list[Any]:
        answers = call(self, *arguments)
        sizes.append(len(pickle.dumps(arguments)) + len(pickle.dumps(answers[0])))
        return answers

    X, y = data.X[:200_000], data.y[:200_000]
    Residents.__call__ = counted
    boosting = fastclf.HistGradientBoostingClassifier(max_iter=10, early_stopping=False)
    distributed.fit(boosting, da.from_array(X, 50_000), da.from_array(y, 50_000))
    Residents.__call__ = call
    linear = fastclf.SGDClassifier(max_iter=1, tol=None).fit(X, y)
    return [
        ["SGD: a model out and back, per partition and epoch", 2 * len(pickle.dumps(linear))],
        [f"boosting: {len(sizes) // 10} calls, per worker and tree", sum(sizes) // 10],
    ]


def _command(*arguments: str) -> str:
    """Code that does what the installed `fastclf` script does."""
    return f"sys.argv[1:] = {arguments}; from fastclf.cli import main; assert not main()"


def command(n_rows: int = 300_000) -> None:
    """`fastclf train` and `predict` beside the same steps with pandas and scikit-learn."""
    import pandas as pd

    X, y = _rows(n_rows, 0)
    rows = []
    with TemporaryDirectory() as folder:
        table, model, out = (str(Path(folder, name)) for name in ("t.csv", "model", "out.csv"))
        pd.DataFrame(X).add_prefix("c").assign(y=y).to_csv(table, index=False)
        read = f"import joblib, pandas as pd; X = pd.read_csv({table!r}); y = X.pop('y')\n"
        for name, peer in [
            ("logistic", "linear_model import LogisticRegression"),
            ("boosting", "ensemble import HistGradientBoostingClassifier"),
        ]:
            steps = {
                "train": (
                    [table, "-t", "y", "-m", name, "-o", model],
                    f"from sklearn.{peer} as M; joblib.dump(M().fit(X, y), {model + '.peer'!r})",
                ),
                "predict": (
                    [model, table, "-o", out],
                    f"pd.Series(joblib.load({model + '.peer'!r}).predict(X)).to_csv({out!r})",
                ),
            }
            for step, (arguments, script) in steps.items():
                ours = _command(step, *arguments)
                pairs = [
                    [_timed(lambda code=code: python(code))[0] for code in (ours, read + script)]
                    for _ in range(_REPEATS)
                ]
                times = np.median(pairs, axis=0).tolist()
                rows.append([f"{step} {name}", *times, times[1] / times[0]])
    _print("command, fastclf, pandas and scikit-learn, ratio", rows)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (stream, cluster, command)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--rows", type=int)
    given = parser.parse_args()
    # pip did so for the peers, but not for a checkout.
    compileall.compile_dir(find_spec("fastclf").submodule_search_locations[0], quiet=1)
    jobs[given.job](*filter(None, [given.rows]))
