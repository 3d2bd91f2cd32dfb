"""Scoring, choosing and describing columns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from models import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import feature_selection
from sklearn.metrics import mutual_info_score

from fastclf import DecisionTreeClassifier, LogisticRegression, make_pipeline
from fastclf.datasets import load_penguins
from fastclf.model_selection import evaluate
from fastclf.preprocessing import (
    SelectKBest,
    chi2,
    describe,
    f_classif,
    mutual_info_classif,
    permutation_importance,
)

X, y = blobs()
X = np.abs(X)
PENGUINS, SPECIES = load_penguins()
TABLES = [dict, pd.DataFrame, lambda t: pl.DataFrame(_lists(t)), lambda t: pa.table(_lists(t))]


def _lists(table):
    return {name: column.tolist() for name, column in table.items()}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("score", [f_classif, chi2])
def test_scores_are_scikit_learns(score, form):
    assert_allclose(score(form(X), y), getattr(feature_selection, score.__name__)(X, y), 1e-9)


def test_missing_values_are_left_out_of_their_column():
    gaps = X.copy()
    gaps[::4, 0] = np.nan
    present = ~np.isnan(gaps[:, 0])
    assert_allclose(f_classif(gaps, y)[0][0], f_classif(X[present], y[present])[0][0])
    assert_allclose(f_classif(X + 1e9, y)[0], f_classif(X, y)[0], 1e-5)


def test_categories_get_the_test_of_independence():
    expected = stats.chi2_contingency(pd.crosstab(PENGUINS["island"], SPECIES))
    scores, pvalues = chi2({"island": PENGUINS["island"]}, SPECIES)
    assert_allclose([scores[0], pvalues[0]], [expected.statistic, expected.pvalue])
    assert_allclose(f_classif({"island": PENGUINS["island"]}, SPECIES)[1], expected.pvalue)


def test_mutual_information_is_the_tables_less_chance():
    found = mutual_info_classif({"island": PENGUINS["island"]}, SPECIES)
    assert_allclose(found, mutual_info_score(PENGUINS["island"], SPECIES) - 4 / (2 * 344))
    present = mutual_info_classif(sparse.csr_array(X > 3), y)
    assert_allclose(present, mutual_info_classif(X > 3, y))
    assert_allclose(present[0], mutual_info_score(X[:, 0] > 3, y) - 2 / (2 * len(y)))


def test_mutual_information_sees_what_the_means_hide():
    values = np.random.default_rng(0).normal(size=(2000, 4))
    assert SelectKBest("mutual_info", k=1).fit(values, abs(values[:, 2]) > 1).get_support()[2]


@pytest.mark.parametrize("score", ["f", "chi2", "mutual_info"])
@pytest.mark.parametrize("form", TABLES)
def test_a_table_stays_a_table_and_ids_and_constants_lose(form, score):
    table = form({"id": np.array([f"n{i}" for i in range(344)]), "one": np.ones(344)} | PENGUINS)
    selector = SelectKBest(score, k=5).fit(table, SPECIES)
    names = selector.get_feature_names_out().tolist()
    assert "island" in names and not {"id", "one", "year", "sex"} & set(names)
    kept = selector.transform(table)
    assert type(kept) is type(table)
    assert DecisionTreeClassifier().fit(kept, SPECIES).feature_names_in_.tolist() == names


def test_another_librarys_score_and_bad_input():
    ours = SelectKBest(feature_selection.f_classif, k=2).fit(X, y)
    assert_array_equal(ours.transform(X), feature_selection.SelectKBest(k=2).fit_transform(X, y))
    with pytest.raises(ValueError, match="column 'b' has negative values"):
        chi2({"a": [1, 2], "b": [1, -2]}, [0, 1])
    with pytest.raises(ValueError, match="gave 1 scores for 5 columns"):
        SelectKBest(lambda X, y: [1]).fit(X, y)


def test_selection_does_not_leak_across_folds():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(200, 3000)), rng.permutation(200) % 2
    honest = evaluate(make_pipeline(SelectKBest(k=20), LogisticRegression()), noise, labels)
    leaky = evaluate(LogisticRegression(), SelectKBest(k=20).fit_transform(noise, labels), labels)
    assert abs(honest.score() - 0.5) < 0.1
    assert leaky.score() > 0.7


@pytest.mark.parametrize("form", TABLES)
def test_describe(form):
    result = describe(form(PENGUINS), SPECIES)
    mass = pd.Series(PENGUINS["body_mass_g"])[SPECIES == "Gentoo"]
    expected = mass.agg(["count", "mean", "std", "min", "median", "max"]).to_dict()
    expected |= {"kind": "number", "missing": 1, "distinct": mass.nunique()}
    assert result["body_mass_g"]["Gentoo"] == pytest.approx(expected)
    assert result["sex"][None]["missing"] == 11
    assert "Biscoe (100%)" in str(result)
    assert len(result.records()) == 4 * len(PENGUINS)


def test_describe_shows_dates_gaps_and_markup_as_text():
    table = {"<b>": ["2021-03-04", "2021-03-06"], "lap": ["4:23", "4:25"], "none": [None, None]}
    result = describe(table)
    assert "2021-03-05" in str(result) and "0:04:24" in str(result)
    assert result["none"][None]["count"] == 0
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize("form", [*TABLES, lambda t: pd.DataFrame(t).to_dict("records")])
def test_permutation_importance_finds_the_columns_in_use(form):
    table = form(PENGUINS)
    model = DecisionTreeClassifier(max_depth=2, random_state=0).fit(table, SPECIES)
    result = permutation_importance(model, table, SPECIES, random_state=0)
    assert_array_equal(result.importances_mean > 0, model.feature_importances_ > 0)
    assert str(result).splitlines()[1].startswith(("flipper_length_mm", "bill_length_mm"))


def test_permutation_importance_is_the_loss_of_score():
    values = np.random.default_rng(0).normal(size=(4000, 2))
    before, labels = values.copy(), values[:, 1] > 0
    model = DecisionTreeClassifier().fit(values, labels)
    result = permutation_importance(model, values, labels, max_samples=0.5, random_state=0)
    assert_allclose(result["importances_mean"], [0, 0.5], atol=0.02)
    assert_array_equal(values, before)
