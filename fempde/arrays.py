"""Names for the kinds of array that pass between modules."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.floating]
type Indices = NDArray[np.integer]
type Mask = NDArray[np.bool]
