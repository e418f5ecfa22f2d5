"""Array type aliases for signatures."""

from typing import Any

from numpy.typing import NDArray

# The dtype is `Any` because NumPy's annotations do not preserve it through arithmetic.
type FloatArray = NDArray[Any]
type IntArray = NDArray[Any]
type BoolArray = NDArray[Any]
