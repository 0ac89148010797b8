"""A fit to Parquet data of several times the workers' memory, beside reading and summing it."""

import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import pfcmodels as pm

WORKERS, WORKER_BYTES = 2, 1e9
PARTITIONS, ROWS, COLUMNS = 200, 50_000, 100


def write_partition(folder, k):
    rng = np.random.default_rng(k)
    y = rng.normal(size=ROWS)
    x = rng.normal(size=(ROWS, COLUMNS)) + np.outer(y, np.linspace(0, 0.3, COLUMNS))
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_parquet(Path(folder, f"part.{k}.parquet"))


def tables():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "memory_limit": WORKER_BYTES,
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        client.gather([client.submit(write_partition, folder, k) for k in range(PARTITIONS)])
        frame = dd.read_parquet(folder)
        work = {
            "Dask: read and sum": lambda: frame.sum().compute(),
            "isotropic fit": lambda: pm.pfc("y ~ .", frame, structure="isotropic").fit(),
            "isotropic fit and `params`": lambda: (
                pm.pfc("y ~ .", frame, structure="isotropic").fit().params
            ),
            "diagonal fit and `params`": lambda: (
                pm.pfc("y ~ .", frame, structure="diagonal").fit().params
            ),
            "unstructured fit and `params`": lambda: (
                pm.pfc("y ~ .", frame, structure="unstructured").fit().params
            ),
            "default fit and `params`": lambda: pm.pfc("y ~ .", frame).fit().params,
            "shrunk fit, its CV and `params`": lambda: (
                pm.pfc("y ~ .", frame, structure="shrunk").fit().params
            ),
            "ridge, its CV and `params`": lambda: pm.ridge("y ~ .", frame).fit().params,
            "LASSO, its CV and `params`": lambda: pm.lasso("y ~ .", frame).fit().params,
            "PLS, its CV and `params`": lambda: pm.pls("y ~ .", frame).fit().params,
        }
        work["isotropic fit"]()
        # Until the scheduler has let go of a result, it answers the same graph at once.
        pause = partial(time.sleep, 2)
        times = pd.Series(
            {
                name: min(timeit.repeat(call, pause, number=1, repeat=2))
                for name, call in work.items()
            }
        )
    size = 8 * PARTITIONS * ROWS * (COLUMNS + 1)
    title = f"{size / 1e9:.1f} GB, {size / (WORKERS * WORKER_BYTES):.1f} times the workers' memory"
    yield (
        "cluster",
        pd.DataFrame({title: times.index, "seconds": times, "ratio": times / times.iloc[0]}),
    )
