"""Compile a kernel with numba, to an object file that needs neither numba nor Python to run."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import numba
from llvmlite import binding
from numba.core.codegen import JITCPUCodegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from .bridge import PointerType, RecordType, teach_marked_functions
from .machine import CPU_NAME, FEATURES, target_machine
from .records import Signature


@contextlib.contextmanager
def _default_settings() -> Iterator[None]:
    """What people set to debug their own numba code would fail a kernel, or leave a slow one in the cache."""
    config = numba.config
    theirs = config.DISABLE_JIT, config.OPT
    config.DISABLE_JIT, config.OPT = False, type(config.OPT)(3)
    try:
        yield
    finally:
        config.DISABLE_JIT, config.OPT = theirs


class _KernelCodegen(JITCPUCodegen):  # type: ignore[misc]
    def _get_host_cpu_name(self) -> str:
        return CPU_NAME

    def _get_host_cpu_features(self) -> str:
        return FEATURES


@functools.cache
def _kernel_codegen() -> _KernelCodegen:
    return _KernelCodegen("recaffe")


@contextlib.contextmanager
def _same_machine() -> Iterator[None]:
    """numba makes machine code of its own, and LLVM ends the process over an instruction that numba's CPU lacks.

    That is so for Arm's dot product, and for AVX where numba turns it off. Its CPU is fixed when it first compiles.
    """
    context = cpu_target.target_context
    theirs = context.codegen()
    if theirs.magic_tuple()[1:] != (CPU_NAME, FEATURES):
        context._internal_codegen = _kernel_codegen()
    try:
        yield
    finally:
        context._internal_codegen = theirs


@global_compiler_lock  # type: ignore[untyped-decorator]
@_default_settings()
@_same_machine()
def compile_object(kernel: Callable[..., int], signature: Signature, symbol: str) -> bytes:
    """Machine code that defines the C function `symbol` and nothing else."""
    teach_marked_functions()
    call = numba.int64(RecordType(signature), numba.int64, PointerType("float32"))
    compiled = numba.cfunc(call, error_model="numpy", forceinline=True, _nrt=False)(kernel)
    module = binding.parse_assembly(compiled.inspect_llvm())
    for number, definition in enumerate([*module.functions, *module.global_variables]):
        if definition.name == compiled.native_name:
            definition.name = symbol
        elif not definition.is_declaration:
            definition.name, definition.linkage = f"inner{number}", "internal"  # numba numbers them by chance

    machine, cleanup = target_machine(), binding.create_new_module_pass_manager()
    cleanup.add_global_dead_code_eliminate_pass()
    cleanup.add_strip_dead_prototype_pass()
    cleanup.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    # The loader would end the process over a symbol that it cannot find.
    needed = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if needed:
        raise TypeError(f"{kernel.__name__} may raise or allocate, which kernels cannot: it needs {needed}")
    return machine.emit_object(module)
