"""Training and prediction on a Dask cluster."""

from fastclf.distributed.clusters import cluster
from fastclf.distributed.fitting import fit
from fastclf.distributed.neighbors import ShardedNeighbors
from fastclf.distributed.prediction import predict, predict_proba

__all__ = ["ShardedNeighbors", "cluster", "fit", "predict", "predict_proba"]
