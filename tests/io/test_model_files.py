"""What is saved comes back, and what is damaged is refused."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import stored
from models import CLASSIFIERS, blobs, each, scores
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import StandardScaler

import fastclf
from fastclf import DecisionTreeClassifier, Perceptron, SGDClassifier, load, make_pipeline, save
from fastclf.io import classes, container

model = each(CLASSIFIERS)
X, y = blobs()


@pytest.fixture
def path(tmp_path):
    save(DecisionTreeClassifier().fit(X, y), tmp_path / "model.fclf")
    return tmp_path / "model.fclf"


def rewrite(path, change):
    with path.open("rb") as file:
        header, arrays = container.read(file)
    with path.open("wb") as file:
        container.write(file, json.loads(change(json.dumps(header))), arrays)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", [np.asfortranarray, np.float32, sparse.csr_array])
def test_every_classifier_comes_back(model, form, path):
    if form is sparse.csr_array and not model._takes_sparse:
        pytest.skip("it takes no sparse input")
    save(model, path)
    assert repr(load(path)) == repr(model)
    save(model.fit(form(X), y), path)
    assert_array_equal(scores(load(path), X), scores(model, X))


@pytest.mark.parametrize("name", stored.MODELS)
def test_every_kind_comes_back_and_saves_the_same_bytes(name, path):
    save(model := stored.fitted(name), path)
    assert stored.outputs(load(path), name) == stored.outputs(model, name)
    before = path.read_bytes()
    save(load(path), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("file", sorted(stored.FOLDER.glob("*/*.fclf")), ids=str)
def test_files_of_every_version_give_their_results(file, isa):
    found, expected = (
        stored.outputs(load(file), file.stem),
        json.loads(file.with_suffix(".json").read_text()),
    )
    assert found["labels"] == expected["labels"]
    is_exact = file.stem.startswith(("tree", "knn", "forest", "boosting"))
    assert_allclose(found["scores"], expected["scores"], *[0 if is_exact else 1e-5] * 2)


def test_every_estimator_has_a_stored_file():
    assert {p.stem for p in stored.FOLDER.glob(f"v{container.VERSION}/*.fclf")} == set(
        stored.MODELS
    )
    kept = "".join(repr(model) for model, _ in stored.MODELS.values())
    assert [name for name in fastclf.__all__ if name[0].isupper() and f"{name}(" not in kept] == []
    assert all(classes.by_name(name).__name__ == name for name in classes.MODULES)


def test_training_goes_on_after_loading(path):
    model = SGDClassifier(average=True, random_state=np.random.RandomState(0))
    save(model.partial_fit(X, y, classes=y), path)
    assert_array_equal(load(path).partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)
    save(model.sparsify(), path)
    assert_array_equal(load(path).predict(X), model.predict(X))


def test_any_cut_or_changed_byte_is_refused(path):
    whole = path.read_bytes()
    for at in [*range(40), *range(40, len(whole), 37)]:
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"model\.fclf"):
                load(path)


def test_a_pickle_and_a_newer_file(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "VERSION", 99)
        save(Perceptron(), path)
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        load(path)
    path.write_bytes(pickle.dumps(Perceptron()))
    with pytest.raises(ValueError, match="not a fastclf model"):
        load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"DecisionTreeClassifier"', '"Popen"', "'Popen', which this fastclf does not know"),
        ('"n_outputs_"', '"_check_state"', "not part of the state"),
        ('{"array": 1}', '{"array": 0}', "cannot be loaded"),
    ],
)
def test_a_file_names_only_what_is_listed(path, old, new, message):
    rewrite(path, lambda text: text.replace(old, new))
    with pytest.raises(ValueError, match=message):
        load(path)


def test_a_cycle_is_refused_on_unpickling_too():
    model = DecisionTreeClassifier().fit(X, y)
    model.tree_.first_child[0] = 0
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(model))


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(TypeError, match=r"Pipeline\.steps is a .*StandardScaler"):
        save(make_pipeline(StandardScaler(), Perceptron()), path)

    def full(_):
        raise OSError("No space left")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        save(Perceptron(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_link_and_its_permissions_stay(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    save(Perceptron(), link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert type(load(path)) is Perceptron


@pytest.mark.parametrize("part", range(2))
def test_no_damage_crashes(part):
    names = list(stored.MODELS)[part::2]
    script = Path(stored.__file__).with_name("fuzz.py")
    run = subprocess.run(
        [sys.executable, script, "0", "200", *names], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr[-2000:]
    refused, loaded = map(int, run.stdout.split())
    assert refused > loaded > 0
