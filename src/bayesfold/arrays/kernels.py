"""Running a kernel as plain Python until the work justifies compiling it with Numba.

Loading Numba takes half a second, and the first compilation on a machine several more. A small
job pays neither, and there is still only one copy of each algorithm.
"""

import sys
from collections.abc import Callable
from threading import Lock
from types import FunctionType
from typing import Generic, TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])

# A kernel is compiled once its uncompiled runs would add up to about this many seconds.
PATIENCE = 0.2
_LOCK = Lock()
_PREPARED: set[str] = set()
_ALLOCATING: set[object] = set()
_KERNELS: dict[tuple[object, int], object] = {}


class Kernel(Generic[F]):
    """A function in Numba's subset of Python. It may call the other functions of its module."""

    def __init__(self, function: F) -> None:
        self._plain = function
        self._compiled: F | None = None
        self._spent = 0.0

    def suited_to(self, operations: float) -> F:
        """The function, in the form that suits a job of about this many inner steps."""
        if self._compiled is None:
            self._spent += operations * 1e-6
            if self._spent <= (PATIENCE / 20 if _PREPARED else PATIENCE):
                return self._plain
            with _LOCK:
                self._compiled = self._compiled or _compile(self._plain)
        return self._compiled


def kernel(function: F, variant: int = 0) -> Kernel[F]:
    """The one `Kernel` for a function. Variants are compiled apart, so each earns its own turn."""
    if (function, variant) not in _KERNELS:
        _KERNELS[function, variant] = Kernel(function)
    return cast("Kernel[F]", _KERNELS[function, variant])


def allocates(helper: F) -> F:
    """Mark a kernel's helper that makes arrays, or calls one that does. The others only borrow."""
    _ALLOCATING.add(helper)
    return helper


def _compile(function: F) -> F:
    import numba
    from numba.extending import register_jitable

    # Sums may be reordered, which lets them use vector instructions. Infinities stay as they are.
    options = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
    if (module := function.__module__) not in _PREPARED:
        for helper in vars(sys.modules[module]).values():
            if isinstance(helper, FunctionType) and helper.__module__ == module:
                # Counting references to arrays costs more than a small table's arithmetic.
                lean = helper not in _ALLOCATING
                register_jitable(forceinline=lean, _nrt=not lean, **options)(helper)
        _PREPARED.add(module)
    jit = cast("Callable[..., Callable[[F], F]]", numba.njit)
    try:
        return jit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return jit(nogil=True, **options)(function)
