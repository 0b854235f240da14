"""Names for the two kinds of array that pass between modules."""

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.floating]
type Indices = NDArray[np.integer]
