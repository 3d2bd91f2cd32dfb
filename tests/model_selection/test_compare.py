import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import SVC

from fastclf import DecisionTreeClassifier, KNeighborsClassifier, compare
from fastclf.datasets import load_penguins
from fastclf.model_selection import ShuffleSplit, evaluate

columns, species = load_penguins()
table = pd.DataFrame(columns)
TREE = DecisionTreeClassifier(random_state=0)


def test_a_raw_table_gets_a_ranking_and_a_fitted_winner(capsys):
    ranking = compare(table, species)
    assert "fits" in capsys.readouterr().err
    *models, baseline = ranking.scores.items()
    assert baseline == ("majority baseline", pytest.approx(152 / 344))
    assert min(score for _, score in models) > 0.9
    assert models == sorted(models, key=lambda item: -item[1])
    assert not ranking.failures | ranking.skipped | ranking.warned
    assert ranking.best_.score(table[table.columns[::-1]], species) > 0.97
    assert repr(ranking).splitlines()[1].startswith(ranking.best_name_)
    assert all(row["low"] < row["accuracy"] <= row["high"] for row in ranking.records())


def test_given_models_share_the_folds_and_get_their_preprocessing():
    models = [TREE, TREE, LogisticRegression(), MultinomialNB()]
    ranking = compare(table, species, models, cv=ShuffleSplit(2))
    assert len(ranking.results) == 5
    first, second = (ranking[f"DecisionTreeClassifier {i}"] for i in (1, 2))
    assert_array_equal(first.rows, second.rows)
    assert ranking.scores["LogisticRegression"] > 0.9
    alone = evaluate(TREE, table, species).score()
    assert compare(table, species, TREE).scores["DecisionTreeClassifier"] == alone


def test_one_failure_loses_nothing_else():
    models = {"sound": TREE, "broken": DecisionTreeClassifier(max_depth=-1)}
    ranking = compare(table, species, models)
    assert ranking.best_name_ == "sound"
    assert "broken failed: The 'max_depth'" in repr(ranking)
    with pytest.raises(ValueError, match="max_depth"):
        compare(table, species, [models["broken"]])


def test_a_slow_model_is_left_out_and_a_warning_is_kept():
    X = np.random.default_rng(0).random((80_000, 3))
    ranking = compare(X, X[:, 0] > 0.5, [SVC(), LogisticRegression(max_iter=1)])
    assert "Left out SVC" in repr(ranking)
    assert "converge" in ranking.warned["LogisticRegression"]


def test_costs_rank_upwards_and_decide():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 2))
    y = X[:, 0] + rng.standard_normal(400) > 1
    ranking = compare(X, y, scoring=[[0, 1], [20, 0]])
    assert list(ranking.scores.values()) == sorted(ranking.scores.values())
    assert ranking["majority baseline"].predictions.all()
    assert ranking.best_.predict(X).mean() > 2 * y.mean()


def test_sparse_input_and_the_positive_class():
    X, y = sparse.csr_array(np.eye(4)[np.arange(80) % 4]), np.where(np.arange(80) % 4, "z", "a")
    ranking = compare(X, y, scoring="f1", pos_label="a")
    assert (ranking.scores[ranking.best_name_], ranking.scores["majority baseline"]) == (1, 0)
    assert not ranking.failures


def test_names_stay_text():
    ranking = compare(table, species, {"<b>\x1b[2J": KNeighborsClassifier()})
    assert "<b>" not in ranking._repr_html_()
    assert "\x1b" not in repr(ranking)
