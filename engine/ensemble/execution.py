"""Running an ensemble's chunks under dask."""

import numpy as np

from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble

CHUNK_SIZE = 16384


def execute(ensemble: Ensemble, chunk_size: int | None = None) -> Columns:
    size = chunk_size or CHUNK_SIZE
    if ensemble.size <= size:
        return ensemble.run(0, ensemble.size)
    import dask

    run = dask.delayed(ensemble.run)
    parts = dask.compute(*(run(start, min(start + size, ensemble.size)) for start in range(0, ensemble.size, size)))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
