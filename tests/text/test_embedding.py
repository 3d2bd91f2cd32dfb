import gzip

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from fastclf.text import EmbeddingVectorizer

VECTORS = {"Win": [9, 9], "win": [1, 0], "Cash": [0, 2], "a": [4, 4], ". . .": [7, 7]}
LINES = "".join(f"{word} {x} {y} \n" for word, (x, y) in VECTORS.items())
TEXTS = ["WIN win cash!", "unknown", None, "a"]
MEANS = [[2 / 3, 2 / 3], [0, 0], [0, 0], [4, 4]]


def test_mean_of_the_known_words():
    model = EmbeddingVectorizer(VECTORS)
    assert_allclose(model.fit_transform(iter(TEXTS)), MEANS, rtol=1e-6)
    assert clone(model).vectors is VECTORS
    assert repr(model) == "EmbeddingVectorizer(vectors='<5 words>')"
    assert_allclose(model.set_params(lowercase=False).fit_transform(["Win cash"]), [[9, 9]])


def test_idf_weights_cover_words_that_training_lacks():
    model = EmbeddingVectorizer(VECTORS, weighting="idf").fit(["win", "win a"])
    expected = np.average([[1, 0], [0, 2]], 0, [1, np.log(3) + 1])
    assert_allclose(model.transform(["win cash"]), [expected], rtol=1e-6)


@pytest.mark.parametrize("header", ["", "5 2\n"])
@pytest.mark.parametrize(("name", "pack"), [("v.txt", bytes), ("v.gz", gzip.compress)])
def test_files(tmp_path, header, name, pack):
    (path := tmp_path / name).write_bytes(pack((header + LINES).encode()))
    assert_allclose(EmbeddingVectorizer(path).fit_transform(TEXTS), MEANS, rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "does not start"),
        (b"a 1 2\nb 1\n", "word 2, 'b'.*1 numbers instead of 2"),
        (b"a 1 2\nb 1 2 3\n", "3 numbers instead of 2"),
        (b"a 1 2\nb 1 x\n", "word 2, 'b'"),
        (b"a 1 nan\n", "'a' has NaN"),
        (b"3 2\na 1 2\n", "announces 3 words"),
        (b"1 2\na \x00\x00\x80\x3f\x00\x00\x00\x40\n", "no GloVe or word2vec text file"),
    ],
)
def test_bad_files(tmp_path, content, message):
    (path := tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        EmbeddingVectorizer(path).fit(TEXTS)


def test_bad_mappings():
    with pytest.raises(ValueError, match=r"'b' has the shape \(1,\)"):
        EmbeddingVectorizer({"a": [1, 2], "b": [1]}).fit(TEXTS)
    with pytest.raises(ValueError, match="'vectors'"):
        EmbeddingVectorizer().fit(TEXTS)
