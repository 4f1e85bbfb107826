"""How kernels are compiled, and cached on disk between processes.

`@kernel` compiles a function and `@inline` a helper that kernels call. `@record` lets kernels
call the methods of a `NamedTuple`, so one kernel serves every loss, penalty and matrix layout
at no cost, and still finds its cache: `jitclass` and functions passed as arguments would not.
"""

import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import overload, overload_method, register_jitable

from subgrad import elementary
from subgrad.maths import elastic_box, entrywise, logistic
from subgrad.progress import on_terminal

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R", bound=type)

# Full fastmath would assume that infinite bounds do not exist.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
# Helpers are only called from compiled code, and their Python wrappers take time to compile.
_INLINED = {**_OPTIONS, "forceinline": True, "no_cfunc_wrapper": True}

# The order of these operations is what makes them accurate.
_IN_ORDER = {**_INLINED, "fastmath": {"contract"}}

_modules_with_compiled_code = {__name__, elementary.__name__}


def kernel(function: F) -> F:
    """Compile `function` on first use. It releases the GIL."""
    return _compile(function)


def lean_kernel(function: F) -> F:
    """A `kernel` that makes no arrays, and so need not count references to those it is given.

    In a loop that calls methods of a record with many arrays, that counting is most of the time.
    """
    return _compile(function, _nrt=False)


def _compile(function: F, **options: Any) -> F:
    _modules_with_compiled_code.add(function.__module__)
    # Numba only watches the kernel's own file, and would run stale code after a callee changed.
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # no folder is writable, so every process compiles
        compiled._cache = _SharedCache(function)
    return cast(F, compiled)


class _SharedCache(FunctionCache):
    """Numba's disk cache, made safe for processes that compile at the same moment.

    They can give one file name to different signatures, and the wrong code would then run.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The inherited method first imports all that compiling needs, which takes 0.3 s.
        rtsys.initialize(context)
        found = self._load_overload(signature, context)
        return found if found and found.signature.args == tuple(signature) else None

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Records bring code of their own, from modules that the kernel's need not import."""
        return super()._index_key(signature, codegen), _record_fingerprints(signature)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk is no reason to fail a fit
            super().save_overload(signature, compiled)


def inline(function: F) -> F:
    """Let kernels call `function`, which stays plain Python for everyone else."""
    _modules_with_compiled_code.add(function.__module__)
    return register_jitable(**_INLINED)(function)


def record(cls: R) -> R:
    """Let kernels call the methods of a module-level `NamedTuple` with a name of its own."""
    _modules_with_compiled_code.add(cls.__module__)
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            _expose_method(cls, name, method)
    return cls


@register_jitable(**{**_INLINED, "fastmath": False})
def difference(a: float, b: float) -> float:
    """a - b, rounded once. A plain `-` in a kernel may be moved out of a sum, and then cancel."""
    return a - b


_methods: dict[str, dict[type, Callable[..., Any]]] = {}


def _expose_method(cls: type, name: str, method: Callable[..., Any]) -> None:
    """Numba allows one overload a name, so methods that share a name share their parameters."""
    if name not in _methods:
        by_class = _methods[name] = {}

        # On the named tuple type itself, it would hide a field of that name in anyone's tuples.
        @overload_method(types.BaseTuple, name, jit_options=_INLINED, strict=False)
        @functools.wraps(method)
        def resolve(self: Any, *args: Any, **kwargs: Any) -> Callable[..., Any] | None:
            return by_class.get(getattr(self, "instance_class", tuple))

    _methods[name][cls] = method


@functools.cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's source and of the compiled code that it imports."""
    module = sys.modules[module_name]
    imported = {
        value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        for value in vars(module).values()
    }
    digest = hashlib.sha256(Path(inspect.getfile(module)).read_bytes())
    for name in sorted(_modules_with_compiled_code.intersection(imported) - {module_name}):
        digest.update(_fingerprint(name).encode())
    return digest.hexdigest()[:8]


def _record_fingerprints(arguments: Any) -> tuple[Any, ...]:
    return tuple(
        (_fingerprint(argument.instance_class.__module__), _record_fingerprints(argument))
        for argument in arguments
        if isinstance(argument, types.BaseNamedTuple)
    )


class _CompileNotice(event.Listener):
    """Tell someone at a terminal, once, why the first call is slow."""

    told = False

    def on_start(self, compilation: event.Event) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__ in _modules_with_compiled_code
        if ours and not self.told and on_terminal():
            self.told = True
            print("subgrad: compiling solvers for this machine (first use only)", file=sys.stderr)

    def on_end(self, compilation: event.Event) -> None:
        """Nothing to add."""


event.register("numba:compile", _CompileNotice())


# The formulas in `maths` do not import Numba, so that NumPy users never wait for it.
@overload(entrywise.select, jit_options=_INLINED, strict=False)
def _select_scalar(condition: Any, if_true: Any, if_false: Any) -> Callable[..., Any]:
    return lambda condition, if_true, if_false: if_true if condition else if_false


@overload(entrywise.clip, jit_options=_INLINED, strict=False)
def _clip_scalar(value: Any, lower: Any, upper: Any) -> Callable[..., Any]:
    return lambda value, lower, upper: min(max(value, lower), upper)


def _compile_as(function: Callable[..., Any], stand_in: Callable[..., Any]) -> None:
    for name in function, stand_in:
        overload(name, jit_options=_IN_ORDER, strict=False)(lambda x: stand_in)


_compile_as(entrywise.exp, elementary.exp)
_compile_as(entrywise.log, elementary.log)
_compile_as(entrywise.log1p, elementary.log1p)
inline(entrywise.soft_threshold)
inline(logistic.logistic_loss)
inline(logistic.error_probability)
inline(logistic.entropy_term)
record(elastic_box.ElasticBox)
