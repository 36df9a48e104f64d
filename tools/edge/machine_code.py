"""Optimise the exported kernels for one processor, as numba does for the machine that it runs on."""

import llvmlite.binding as llvm

from tools.edge.export import Exported
from tools.edge.targets import Processor


def object_file(exported: Exported, processor: Processor, level: int) -> bytes:
    """Return an object file in which each kernel's symbol ends in `_level`."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(processor.triple).create_target_machine(
        cpu=processor.cpu, features=processor.features, opt=3, reloc="pic", codemodel="small"
    )
    module = llvm.parse_assembly(exported.code)
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    entries = set(exported.symbols)
    for function in module.functions:
        if function.name in entries:
            function.name = f"{function.name}_{level}"

    # These are numba's own steps: others made some kernels twice as slow. Its pass "refprune" removes the
    # counting of references to arrays where that cancels out, without which loops do not vectorise.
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

    # Hiding the rest any earlier would inline each kernel in its entry, where refprune does worse.
    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and value.name.removesuffix(f"_{level}") not in entries:
            value.linkage = "internal"
    module.verify()
    return machine.emit_object(module)


def _pass_builder(machine: llvm.TargetMachine, speed: int) -> llvm.PassBuilder:
    options = llvm.create_pipeline_tuning_options(speed_level=speed)
    options.loop_vectorization, options.slp_vectorization = speed > 0, False
    return llvm.create_pass_builder(machine, options)
