"""Running a kernel as plain Python until the work justifies compiling it with Numba.

Loading Numba takes half a second, and the first compilation on a machine several more. A small
job pays neither, and there is still only one copy of each algorithm.
"""

from __future__ import annotations

import marshal
import os
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from threading import RLock, current_thread, main_thread
from types import FunctionType
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., object])
P = ParamSpec("P")
R = TypeVar("R")
Halt: TypeAlias = NDArray[np.uint8]  # one flag, raised once nobody waits for the answer
_Numba: TypeAlias = Any  # its extension points have no types

# A kernel is compiled once its uncompiled runs would add up to about this many seconds.
PATIENCE = 0.2
_LONG_JOB = 3e7  # inner steps: under a second, even in logarithms
_NEVER: Halt = np.zeros(1, np.uint8)
_LOCK = RLock()  # held while Numba is imported, and while it compiles
_PREPARED: set[str] = set()
_ALLOCATING: set[object] = set()
_KERNELS: dict[tuple[object, int], object] = {}

# A child would inherit locks that no thread is left to release, so a fork waits for the compiler.
# Hooks run last first: `concurrent` has imported `logging`, whose lock must be taken after ours.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )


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

    def run(
        self: Kernel[Callable[Concatenate[Halt, P], R]],
        operations: float,
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> R:
        """Call a kernel that returns early once `halted`, so that Ctrl-C can stop it."""
        function = self.suited_to(operations)
        if operations < _LONG_JOB or current_thread() is not main_thread():
            return function(_NEVER, *args, **kwargs)
        # Machine code hears no signals. It runs in another thread, while this one listens.
        halt, pool = _NEVER.copy(), ThreadPoolExecutor(1)
        try:
            job = pool.submit(function, halt, *args, **kwargs)
            while wait([job], timeout=0.1).not_done:
                pass
            return job.result()
        finally:
            halt[0] = 1
            pool.shutdown(wait=False)


def halted(halt: Halt) -> bool:
    """Whether a kernel should return at once. What it then returns is thrown away."""
    return bool(halt[0])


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
    if not _PREPARED:
        _compile_halted(numba)
        cast("_Numba", numba).typeof(_NEVER)  # its first array imports more, which needs the lock
    if (module := function.__module__) not in _PREPARED:
        for helper in vars(sys.modules[module]).values():
            if isinstance(helper, FunctionType) and helper.__module__ == module:
                # Counting references to arrays costs more than a small table's arithmetic.
                lean = helper not in _ALLOCATING
                register_jitable(forceinline=lean, _nrt=not lean, **options)(helper)
        _PREPARED.add(module)
    compiled = cast("_Numba", numba).njit(nogil=True, **options)(function)
    if compiled is not function:  # as it is under NUMBA_DISABLE_JIT
        compile_for = compiled.compile

        def locked(signature: object) -> object:
            with _LOCK:
                return compile_for(signature)

        compiled.compile = locked
        with suppress(RuntimeError, OSError):  # no folder for a cache can be written
            compiled._cache = _sealed_cache(function)  # noqa: SLF001 - Numba has no public way
    return cast("F", compiled)


def _compile_halted(numba: _Numba) -> None:
    """Make `halted` an atomic read. The compiler would move a plain one out of its loop."""

    def read(context: _Numba, builder: _Numba, signature: _Numba, args: _Numba) -> object:
        flag = context.make_array(signature.args[0])(context, builder, args[0]).data
        return builder.load_atomic(flag, "monotonic", 1)

    numba.extending.type_callable(halted)(lambda _: lambda halt: numba.uint8)
    numba.extending.lower_builtin(halted, numba.types.Array)(read)


def _sealed_cache(function: Callable[..., object]) -> object:
    """Numba's cache, which gives only what this very code saved, and never raises."""
    from hashlib import sha256

    from numba.core import caching, serialize

    source = sha256(_fingerprint(function.__module__) + _fingerprint(__name__)).hexdigest()
    cache = cast("_Numba", caching).FunctionCache(function)
    files, save_overload = cache._cache_file, cache.save_overload  # noqa: SLF001 - as above
    load, save = files.load, files.save

    def seal(key: object, code: bytes) -> bytes:
        # Numba reuses its file names, so the index may point at another entry's code.
        return sha256(f"{source}{key}".encode() + code).digest()

    def load_sealed(key: object) -> object:
        try:
            found, code = load((source, key)) or (None, b"")
            return pickle.loads(code) if found == seal(key, code) else None
        except Exception:  # damaged pickles raise anything; a new index lets the next save mend it
            with suppress(OSError):
                files.flush()
            return None

    def save_sealed(key: object, result: object) -> None:
        code = cast("_Numba", serialize).dumps(result)
        save((source, key), (seal(key, code), code))

    def save_if_possible(signature: object, result: object) -> None:
        with suppress(Exception):
            save_overload(signature, result)

    files.load, files.save, cache.save_overload = load_sealed, save_sealed, save_if_possible
    return cache


def _fingerprint(module: str) -> bytes:
    """A module's functions, constants and named tuples, wherever they were imported from.

    They are read from memory, since an upgrade may have replaced the files of a running process.
    """
    parts: list[object] = []
    for name, value in vars(sys.modules[module]).items():
        if isinstance(value, FunctionType):
            parts += name, value.__code__, value in _ALLOCATING
        elif isinstance(value, (int, float, tuple)) and name != "PATIENCE":
            parts += name, repr(value)
        elif isinstance(value, type):
            parts += name, getattr(value, "_fields", None)
    return marshal.dumps(parts, 2)  # later versions vary with reference counts
