"""Aliases of the array types that several packages exchange."""

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float32]
type TimeArray = NDArray[np.float64]
"""Timestamps, in seconds."""
type Mask = NDArray[np.bool_]
