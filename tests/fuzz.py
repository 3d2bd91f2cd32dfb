"""Damages a model file behind its checksum, then loads and uses it. It prints how each try ended.

It runs as a process of its own, so that a crash is a result: `python fuzz.py SEED TRIES NAME...`.
"""

import copy
import faulthandler
import random
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import stored

import fastclf
from fastclf.io import container

JUNK = [None, True, -1, 0, 1, 2, 7, 2**31, 2**70, 0.5, "x", [], [0], {"dict": []}, {"float": "nan"}]
METHODS = ("predict", "predict_proba", "decision_function", "apply", "kneighbors", "decision_path")


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], (dict, list)):
            yield from places(node[key])


def damage_header(header, rng):
    everything = list(places(header["model"]))
    node, key = rng.choice(everything)
    other, other_key = rng.choice(everything)
    match rng.randrange(4):
        case 0:
            del node[key]
        case 1:
            node[key], other[other_key] = copy.deepcopy((other[other_key], node[key]))
        case _:
            node[key] = rng.choice(JUNK)


def damaged_array(array, rng):
    array = array.copy()
    match rng.randrange(8) if array.ndim and array.size else 0:
        case 0:
            return np.zeros(array.shape, rng.choice(["i1", "i4", "i8", "f4", "f8", ">f8"]))
        case 1:
            return array[..., : rng.randrange(array.shape[-1])]
        case 2:
            return rng.choice([array[:-1], array[:0], np.concatenate([array, array])])
        case 3:
            return rng.choice([array.T, array[None], array[0], np.asfortranarray(array)])
    values = [-1, 0, 1, 2, array.size, 10**6, 2**31 - 1, -(2**31)]
    values += [np.nan, np.inf, 1e300] * (array.dtype.kind == "f")
    array.flat[rng.randrange(array.size)] = np.array(rng.choice(values)).astype(array.dtype)
    return array


def use(path, X):
    try:
        model = fastclf.load(path)
    except ValueError:
        return "refused"
    for method in METHODS:
        with suppress(Exception):
            getattr(model, method)(X)
    for call in (lambda: model.feature_importances_, lambda: model.rules()):
        with suppress(Exception):
            call()
    with suppress(Exception):
        model.partial_fit(X, stored.y)
    return "loaded"


def main(seed, tries, *names):
    warnings.simplefilter("ignore")
    faulthandler.enable()
    endings = Counter()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.fclf")
        for name in names:
            fastclf.save(stored.fitted(name), path)
            with path.open("rb") as file:
                whole = container.read(file)
            for number in range(int(tries)):
                print(name, number, file=sys.stderr)
                faulthandler.dump_traceback_later(60, exit=True)
                rng, (header, arrays) = random.Random(f"{seed} {number}"), copy.deepcopy(whole)
                if rng.random() < 0.5:
                    damage_header(header, rng)
                else:
                    at = rng.randrange(len(arrays))
                    arrays[at] = np.asarray(damaged_array(arrays[at], rng))
                with path.open("wb") as file:
                    container.write(file, header, arrays)
                endings[use(path, stored.MODELS[name][1])] += 1
    print(endings["refused"], endings["loaded"])


if __name__ == "__main__":
    main(*sys.argv[1:])
