"""What every model stands on: the estimator protocol, input checks, threads and dispatch."""
