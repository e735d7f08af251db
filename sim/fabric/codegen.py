"""The program that ``machine_code`` runs: it reads a recipe, and writes an object file.

Numba only types and lowers. Left to itself it would optimise each function again inside each of
its callers; here all are joined, inlined and optimised once.
"""

import pickle
import sys
from typing import Any, cast

from llvmlite import binding as llvm
from llvmlite import ir
from numba import njit, types
from numba.cpython import slicing

from ..jit import prepare
from . import rule_entries
from .intrinsics import FLOAT_RULE_SIGNATURE, RULE_SIGNATURE
from .machine_code import ENTRY, RAISED, target_machine
from .native import Advance
from .references import WORD, Reference

_AS_IN_LIBM = ("numba_frexp", "numba_ldexp")


def loop(advance: Advance, tables: Any, negative_indices: bool) -> bytes:
    if not negative_indices:  # Numba has no option for this, and the process ends here
        slicing.fix_index = lambda builder, idx, size: idx
    signature = types.int64(Reference(tables), types.int64, types.int64)
    return _object_file(*_lowered(advance, signature, error_model="numpy"))


def model(update: Any, params: type[Any], state: type[Any]) -> bytes:
    return _object_file(*_lowered(rule_entries.model_entry(update, params, state), RULE_SIGNATURE))


def equations() -> bytes:
    return _object_file(*_lowered(rule_entries.equations, FLOAT_RULE_SIGNATURE))


def _lowered(function: Any, signature: Any, **options: Any) -> tuple[Any, Any]:
    """Numba's module, and another with the entry through which C calls it."""
    # Without reference counts, handing arrays around costs nothing.
    options |= {"_nrt": False, "no_cpython_wrapper": True}
    prepare(function, **options)
    dispatcher = cast(Any, njit)(signature, no_cfunc_wrapper=True, **options)(function)
    built = dispatcher.overloads[signature.args]
    kind = built.target_context.call_conv.get_function_type(types.int64, signature.args)
    result_kind, error_kind, *kinds = kind.args
    entry = ir.Function(ir.Module(), ir.FunctionType(WORD, kinds), ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    result, error = builder.alloca(result_kind.pointee), builder.alloca(error_kind.pointee)
    callee = ir.Function(entry.module, kind, built.fndesc.llvm_func_name)
    status = builder.call(callee, [result, error, *entry.args])
    has_raised = builder.icmp_signed("!=", status, status.type(0))
    builder.ret(builder.select(has_raised, WORD(RAISED), builder.load(result)))
    return llvm.parse_assembly(built.library.get_llvm_str()), entry.module


def _object_file(module: Any, wrappers: Any) -> bytes:
    wrappers.triple, wrappers.data_layout = module.triple, module.data_layout
    for function in module.functions:
        if not (function.is_declaration or b"noinline" in b" ".join(function.attributes)):
            function.add_function_attribute("alwaysinline")
    whole = llvm.parse_assembly(str(wrappers))
    whole.link_in(module)
    for value in (*whole.functions, *whole.global_variables):
        if not value.is_declaration and value.name != ENTRY:
            value.linkage = "internal"
        elif value.name in _AS_IN_LIBM:
            value.name = value.name.removeprefix("numba_")
    machine = target_machine()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(whole, passes)
    # Numba's own library will not be there when the code is loaded.
    wanted = [function.name for function in whole.functions if function.is_declaration]
    assert not [name for name in wanted if name.startswith(("numba_", "NRT_"))], wanted
    return machine.emit_object(whole)


if __name__ == "__main__":
    recipe, arguments = pickle.load(sys.stdin.buffer)
    recipes: dict[str, Any] = {"loop": loop, "model": model, "equations": equations}
    sys.stdout.buffer.write(recipes[recipe](*arguments))
