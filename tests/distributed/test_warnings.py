"""What a model warns of on a worker reaches the caller."""

import pytest
from distributed import Client
from models import blobs
from sklearn import linear_model

from fastclf import LogisticRegression, SGDClassifier, compare, distributed
from fastclf.exceptions import ConvergenceWarning
from fastclf.model_selection import evaluate

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("processes", [True, False])
def test_a_cluster_warns_as_one_machine_does(processes):
    X, y = blobs()
    models = {
        "hasty": SGDClassifier(max_iter=1),
        "calm": LogisticRegression(),
        "foreign": linear_model.SGDClassifier(max_iter=1),
    }
    local = compare(X, y, models, verbose=False).warned
    assert list(local) == ["hasty", "foreign"]
    shape = {"n_workers": 1, "threads_per_worker": 3, "processes": processes, "protocol": "tcp"}
    with (
        Client(**shape, host="127.0.0.1", dashboard_address=None, set_as_default=False) as client,
        distributed.cluster(client),
    ):
        assert compare(X, y, models, verbose=False).warned == local
        with pytest.warns(ConvergenceWarning):
            evaluate(models["hasty"], X, y)
