"""Names for the kinds of array that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]  # of floats
type Indices = NDArray[np.integer]
type Mask = NDArray[np.bool]
