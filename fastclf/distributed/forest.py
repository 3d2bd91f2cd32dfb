"""A forest whose trees each grow on one fair sample of the rows."""

from typing import Any

import numpy as np

from fastclf._core.arrays import Array
from fastclf._core.classifier import Training
from fastclf._core.estimator import clone
from fastclf._core.params import seed_from
from fastclf._core.schema import Encoded, Schema
from fastclf.distributed.clusters import submit
from fastclf.distributed.partitions import MOST_PARTS, Partitions
from fastclf.exceptions import InvalidParameterError


def fit(model: Any, data: Partitions) -> Any:
    if model.oob_score:
        raise InvalidParameterError("oob_score is not supported on a cluster.")
    params, seed = model.get_params(), seed_from(model.random_state)
    n_parts = min(len(data.parts), model.n_estimators, MOST_PARTS)
    model.set_params(class_weight=data.class_weight(model.class_weight, True), verbose=0)
    seeds = np.random.default_rng(seed).integers(2**63, size=n_parts).tolist()
    forests = []
    for k, part in enumerate(data.dealt(n_parts, seed).parts):
        n_trees = len(range(k, model.n_estimators, n_parts))
        own = clone(model).set_params(n_estimators=n_trees, random_state=seeds[k])
        forests.append(submit(data.client, _grow, part, own, data.schema, data.classes))
    return type(model)._joined(data.client.gather(forests)).set_params(**params)


def _grow(part: Training, model: Any, schema: Schema, classes: Array) -> Any:
    return clone(model).fit(Encoded(part.X, schema), classes[part.y], part.weights)
