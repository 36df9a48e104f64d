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
    for value in [*module.functions, *module.global_variables]:
        if value.name in entries:
            value.name = f"{value.name}_{level}"
        elif not value.is_declaration:
            value.linkage = "internal"

    # Counting an array's references in a loop stops it from vectorising. numba's pass removes the
    # counting that cancels out, which shows only once a function is simplified, and again once inlined.
    for function in module.functions:
        if not function.is_declaration:
            builder = _pass_builder(machine)
            passes = builder.getFunctionPassManager()
            passes.add_refprune_pass()
            passes.run(function, builder)
    builder = _pass_builder(machine)
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.run(module, builder)
    module.verify()
    return machine.emit_object(module)


def _pass_builder(machine: llvm.TargetMachine) -> llvm.PassBuilder:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False  # As in numba.
    return llvm.create_pass_builder(machine, options)
