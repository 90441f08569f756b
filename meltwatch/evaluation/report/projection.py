"""Projects embeddings to two dimensions: with UMAP if the `train` extra has it, else with PCA."""

import io
import os
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Literal

import numpy as np

from meltwatch.core.arrays import FloatArray

UMAP_NEIGHBOUR_COUNT = 10


def project_embeddings(embeddings: FloatArray) -> tuple[FloatArray, Literal["UMAP", "PCA"]]:
    """Return points of shape (n, 2) for `embeddings` of shape (n, d), and the method's name."""
    if len(embeddings) > 3 * UMAP_NEIGHBOUR_COUNT and find_spec("umap"):
        points = _run_umap_subprocess(embeddings)
        if points is not None and np.isfinite(points).all():
            return points, "UMAP"
    centred = embeddings - embeddings.mean(axis=0)
    eigenvectors = np.linalg.eigh(centred.T @ centred).eigenvectors
    return centred @ eigenvectors[:, [-1, -2]], "PCA"


def _run_umap_subprocess(embeddings: FloatArray) -> FloatArray | None:
    """Return the UMAP projection, or None if the subprocess fails.

    Numba takes a minute to compile UMAP, which projects a few hundred points in seconds without
    the JIT. NUMBA_DISABLE_JIT applies to a whole process, hence the subprocess.
    """
    process = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=_serialize_array(embeddings),
        capture_output=True,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
    )
    return np.load(io.BytesIO(process.stdout)) if process.returncode == 0 else None


def _serialize_array(array: FloatArray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _project_stdin_to_stdout() -> None:
    """The subprocess: read embeddings and write their UMAP projection, both in NPY format."""
    from scipy.spatial.distance import cdist

    embeddings = np.load(io.BytesIO(sys.stdin.buffer.read()))
    reducer = import_module("umap").UMAP(
        UMAP_NEIGHBOUR_COUNT,
        metric="precomputed",
        n_epochs=80,
        negative_sample_rate=3,
        random_state=0,
    )
    sys.stdout.buffer.write(_serialize_array(reducer.fit_transform(cdist(embeddings, embeddings))))


if __name__ == "__main__":
    _project_stdin_to_stdout()
