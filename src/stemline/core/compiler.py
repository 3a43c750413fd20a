"""Makes Numba compile a kernel together with all that it calls, once.

Left to itself, it optimises, wraps and loads each callee alone, and again inside every caller. That takes twice as
long, and which of the copies then runs depends on the order of loading, so that the last digit of a result does too.
This rests on Numba's inner classes, which is why pyproject.toml limits its version.
"""

import logging
from functools import cached_property
from typing import Any

from llvmlite.binding import Linkage, parse_assembly
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from stemline.core.garbage import CollectorPause
from stemline.core.kernel_cache import KernelCache


class Kernel(CPUDispatcher):
    """Called from Python it is compiled whole. Called from another kernel it only lends that one its code."""

    def __init__(self, function: Any, cache: bool = False, **options: Any) -> None:
        super().__init__(function, {}, {"nopython": True, "no_cfunc_wrapper": True, **options}, _WholeCompiler)
        if cache:
            self._cache = KernelCache(function)

    @cached_property
    def _callee(self) -> "_Callee":
        return _Callee(self.py_func, {}, self.targetoptions | {"no_cpython_wrapper": True}, _CalleeCompiler)

    @global_compiler_lock
    def compile(self, sig: Any) -> Any:
        """Compiling makes millions of objects, and looking among them for cycles would take a tenth of its time."""
        with CollectorPause():
            return super().compile(sig)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return self._callee.get_call_template(args, kws)

    def get_overload(self, sig: Any) -> Any:
        return self._callee.overloads[tuple(getattr(sig, "args", sig))].fndesc


class _Callee(CPUDispatcher):
    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [result.library])


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _WholeLibrary(_Library):
    def _get_module_for_linking(self) -> Any:
        """Nothing links to it, so the cache need only hold the names beside the machine code."""
        defined = (function.name for function in self._final_module.functions if not function.is_declaration)
        return parse_assembly("".join(f'@"{name}" = global i8 0\n' for name in defined))

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _CalleeLibrary(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _WholeCompiler(Compiler):
    library: type[_Library] = _WholeLibrary

    def compile_extra(self, function: Any) -> Any:
        logging.getLogger(__name__).info("Compiling %s.%s", function.__module__, function.__qualname__)
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _CalleeCompiler(_WholeCompiler):
    library = _CalleeLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.flags.no_compile = True
        return super().compile_extra(function)
