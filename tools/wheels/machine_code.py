"""Optimise the exported kernels for one processor, as numba does for the machine that it runs on."""

from collections.abc import Iterator
from contextlib import contextmanager

import llvmlite.binding as llvm

from tools.wheels.export import Exported
from tools.wheels.padded_pointers import with_fixed_layout
from tools.wheels.targets import Processor

# This replaces the portable function in jit/instructions.py, in which LLVM misses WebAssembly's instruction.
_WASM_PAIR_PRODUCTS = """
define <8 x i32> @attn_pair_products(<16 x i16> %a, <16 x i16> %b) alwaysinline {
  %a0 = call <8 x i16> @llvm.vector.extract(<16 x i16> %a, i64 0)
  %a1 = call <8 x i16> @llvm.vector.extract(<16 x i16> %a, i64 8)
  %b0 = call <8 x i16> @llvm.vector.extract(<16 x i16> %b, i64 0)
  %b1 = call <8 x i16> @llvm.vector.extract(<16 x i16> %b, i64 8)
  %low = call <4 x i32> @llvm.wasm.dot(<8 x i16> %a0, <8 x i16> %b0)
  %high = call <4 x i32> @llvm.wasm.dot(<8 x i16> %a1, <8 x i16> %b1)
  %both = shufflevector <4 x i32> %low, <4 x i32> %high,
                        <8 x i32> <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7>
  ret <8 x i32> %both
}
"""
_POPCOUNT = "llvm.ctpop.i64"


def object_file(exported: Exported, processor: Processor, level: int) -> bytes:
    """Return an object file in which each kernel's symbol ends in `_level`."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(processor.triple).create_target_machine(
        cpu=processor.cpu, features=processor.features, opt=3, reloc="pic", codemodel="small"
    )
    module = llvm.parse_assembly(exported.code)
    # numba's IR has the offsets of 8-byte pointers built in, so shorter ones are padded to that.
    layout = str(machine.target_data).replace("-p:32:32-", "-p:32:64:64-")
    module.triple, module.data_layout = processor.triple, layout
    entries = set(exported.symbols)
    for function in module.functions:
        if function.name in entries:
            function.name = f"{function.name}_{level}"

    if processor.triple.startswith("wasm"):
        with _fitted_to_wasm(module):
            _optimise(module, machine)
        module = with_fixed_layout(module)
    else:
        _optimise(module, machine)

    # The other symbols are made internal only now. Any earlier, each kernel would be inlined into its entry
    # function, where refprune does worse.
    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and value.name.removesuffix(f"_{level}") not in entries:
            value.linkage = "internal"
    module.verify()
    return machine.emit_object(module)


@contextmanager
def _fitted_to_wasm(module: llvm.ModuleRef) -> Iterator[None]:
    """Prepare the module for being optimised within the block."""
    replacement = llvm.parse_assembly(_WASM_PAIR_PRODUCTS)
    replacement.triple, replacement.data_layout = module.triple, module.data_layout
    module.link_in(replacement)
    # WebAssembly's popcount is scalar, so vectorising slows its loops. Renaming the intrinsic prevents that.
    popcount = next((function for function in module.functions if function.name == _POPCOUNT), None)
    if popcount is not None:
        popcount.name = "attn_scalar_popcount"
    yield
    if popcount is not None:
        popcount.name = _POPCOUNT


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """Run the same passes as numba does. Other pipelines made some kernels twice as slow.

    numba's pass "refprune" removes the reference counting of arrays where it cancels out. Without that, loops
    do not vectorise.
    """
    builder = _pass_builder(machine, speed=0)
    passes = builder.getModulePassManager()
    passes.add_loop_rotate_pass()
    passes.add_instruction_combine_pass()
    passes.add_jump_threading_pass()
    passes.add_refprune_pass()
    passes.run(module, builder)
    builder = _pass_builder(machine, speed=3)
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.run(module, builder)


def _pass_builder(machine: llvm.TargetMachine, speed: int) -> llvm.PassBuilder:
    options = llvm.create_pipeline_tuning_options(speed_level=speed)
    options.loop_vectorization, options.slp_vectorization = speed > 0, False
    return llvm.create_pass_builder(machine, options)
