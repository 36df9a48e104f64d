"""Keeping pointers 8 bytes apart in WebAssembly's machine code.

The IR is optimised under a data layout that pads each pointer to 8 bytes, but LLVM puts the target's own
layout back before it emits code. By then most offsets are numbers. This rewrites what still depends on the
layout: the stack slots of aggregates that hold pointers, the loads and stores of whole ones, and exceptions.
"""

import re
from collections.abc import Iterator
from itertools import count

import llvmlite.binding as llvm

_AGGREGATE = r"(?P<type>[{\[].*\bptr\b.*?[}\]])"
_ALLOCA = re.compile(rf"  (?P<name>%\S+) = alloca {_AGGREGATE}, align (?P<align>\d+)")
_STORE = re.compile(rf"  store {_AGGREGATE} (?P<name>[%\w][^\s,]*), ptr (?P<address>[%@][^\s,]+),.*")
_LOAD = re.compile(rf"  (?P<name>%\S+) = load {_AGGREGATE}, ptr (?P<address>[%@][^\s,]+),.*")
_DEPENDENT = re.compile(r"  (%\S+ = )?(alloca|load|store|getelementptr)[a-z ]* [{\[][^%@]*\bptr\b[^%@]*[}\]]")
# An exception is a constant that starts with a pointer and a size. Nothing reads the fields after those.
_EXCEPTION = re.compile(r"(constant \{ ptr,)( i32, ptr, ptr, i32 \} \{ ptr [^,]+,)")


def with_fixed_layout(module: llvm.ModuleRef) -> llvm.ModuleRef:
    """Return the module with instructions that mean the same under any data layout."""
    layout, lines, numbers = llvm.create_target_data(module.data_layout), [], count()
    for line in _EXCEPTION.sub(r"\1 i32,\2 i32 0,", str(module)).split("\n"):
        if not _DEPENDENT.match(line):
            lines.append(line)
            continue
        found = _ALLOCA.fullmatch(line) or _STORE.fullmatch(line) or _LOAD.fullmatch(line)
        if not found:
            raise SystemExit(f"this instruction depends on the size of a pointer: {line}")
        holder = llvm.parse_assembly(f"@value = external global {found['type']}")
        kind = holder.get_global_variable("value").global_value_type
        if found.re is _ALLOCA:
            lines.append(
                f"{found['name']} = alloca [{layout.get_abi_size(kind)} x i8], align {found['align']}"
            )
            continue
        whole = found["name"] if found.re is _STORE else "undef"
        for path, offset, scalar in _scalars(kind, layout):
            field = f"%attn.field{next(numbers)}"
            lines.append(f"{field}.at = getelementptr i8, ptr {found['address']}, i32 {offset}")
            if found.re is _STORE:
                lines.append(f"{field} = extractvalue {found['type']} {whole}{path}")
                lines.append(f"store {scalar} {field}, ptr {field}.at")
            else:
                lines.append(f"{field} = load {scalar}, ptr {field}.at")
                lines.append(f"{field}.in = insertvalue {found['type']} {whole}, {scalar} {field}{path}")
                whole = f"{field}.in"
        if found.re is _LOAD:
            lines.append(f"{found['name']} = freeze {found['type']} {whole}")
    return llvm.parse_assembly("\n".join(lines))


def _scalars(kind: llvm.TypeRef, layout: llvm.TargetData) -> Iterator[tuple[str, int, str]]:
    """Yield each scalar of a type: its indices as `extractvalue` takes them, its offset and its type."""
    if kind.is_struct:
        parts = [(part, layout.get_element_offset(kind, at)) for at, part in enumerate(kind.elements)]
    elif kind.is_array:
        (part,) = kind.elements
        parts = [(part, at * layout.get_abi_size(part)) for at in range(kind.element_count)]
    else:
        yield "", 0, str(kind)
        return
    for at, (part, start) in enumerate(parts):
        for path, offset, scalar in _scalars(part, layout):
            yield f", {at}{path}", start + offset, scalar
