"""Data sets in files that the project does not ship: the user's own, and those of `--folder`."""

import csv
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from .datasets import classes_first, split
from .records import Data, Matrix, Supply, Unavailable

Form = Callable[[pd.DataFrame], Matrix]


def numbers(table: pd.DataFrame) -> np.ndarray:
    """What every peer takes: codes for text, and the column's median for a missing number."""
    texts = table.select_dtypes(exclude="number")
    table = table.assign(**{name: pd.factorize(texts[name], sort=True)[0] for name in texts})
    return np.ascontiguousarray(table.fillna(table.median()).fillna(0), np.float64)


def categories(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))


def raw(table: pd.DataFrame) -> pd.DataFrame:
    return table


def _find(name: str, supply: Supply) -> Path:
    if supply.folder is None or not (supply.folder / name).is_file():
        raise Unavailable(f"needs a --folder that holds {name}")
    return supply.folder / name


def _data(table: pd.DataFrame, target: str, rows: int | None, form: Form, supply: Supply) -> Data:
    """The first `rows` rows train. Without that number, a shuffled four fifths do."""
    if rows is None:
        table, rows = table.sample(frac=1, random_state=0), len(table) * 4 // 5
    table = table.iloc[classes_first(table[target].to_numpy())]
    train, test = table[: supply.rows(rows)], table[rows:][: supply.rows(len(table) - rows)]
    table = pd.concat([train, test], ignore_index=True)
    y = pd.factorize(table.pop(target), sort=True)[0]
    return split(form(table), y, len(train))


def own_table(path: Path, target: str, supply: Supply) -> Data:
    table = pd.read_csv(path)
    if target not in table:
        raise ValueError(f"{path} has no column {target!r}; its columns are {list(table)}")
    table = table.dropna(subset=target)
    if len(table) < 10 or table.shape[1] < 2 or table[target].nunique() < 2:
        raise ValueError(f"{path} needs 10 labelled rows, two classes and a column to learn from")
    return _data(table, target, None, numbers, supply)


def table(name: str, rows: int | None, supply: Supply, form: Form = numbers) -> Data:
    """A gzipped CSV file with a header and the labels last."""
    frame = pd.read_csv(_find(f"{name}.csv.gz", supply))
    return _data(frame, frame.columns[-1], rows, form, supply)


def adult(supply: Supply, form: Form = numbers) -> Data:
    options = {"header": None, "skipinitialspace": True, "na_values": "?", "comment": "|"}
    train, test = (
        pd.read_csv(_find(f"adult.{end}", supply), **options) for end in ("data", "test")
    )
    frame = pd.concat([train, test]).add_prefix("x")
    return _data(frame.assign(x14=frame.x14.str.rstrip(".")), "x14", len(train), form, supply)


def messages(supply: Supply, held_out: int = 0) -> Data:
    """The SMS Spam Collection, with 1 for spam."""
    path = _find("SMSSpamCollection", supply)
    frame = pd.read_csv(path, sep="\t", header=None, quoting=csv.QUOTE_NONE, na_filter=False)
    y = (frame[0] == "spam").to_numpy(int)
    return split(frame[1].tolist(), y, len(y) - held_out)


def documents(count: int, messages_each: int, supply: Supply) -> Data:
    """Texts that each join some messages of one class, drawn at random."""
    source, rng = messages(supply, held_out=1000), np.random.default_rng(0)
    texts, y = np.array(source.X, object), rng.choice(source.y, supply.rows(count))
    drawn = np.empty((len(y), messages_each), object)
    for label in (0, 1):
        drawn[y == label] = rng.choice(texts[source.y == label], drawn[y == label].shape)
    # Encoding makes each text an object of its own, as it is when read from a file.
    return source._replace(X=[" ".join(row).encode().decode() for row in drawn], y=y)


def message_features(count: int, supply: Supply) -> Data:
    data, words = documents(count, 2, supply), TfidfVectorizer(dtype=np.float32)
    return data._replace(X=words.fit_transform(data.X), X_test=words.transform(data.X_test))
