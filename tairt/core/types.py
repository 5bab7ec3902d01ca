"""Type aliases that every package uses."""

import os
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type PathLike = str | os.PathLike[str]
type ProgressCallback = Callable[[float], object]  # Receives the completed fraction, from 0 to 1.
