"""Read a linked library back, and check what its system's loader will ask of it.

For iOS and macOS this is the only test there is, so it uses a parser that is independent of the linker.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lief

from tools.wheels.link import ANDROID_PAGE, exports, system_symbols
from tools.wheels.targets import GLIBC, IOS, MACOS, Target
from tools.wheels.wasm import read_side_module

_APPLE_PAGE = {"aarch64": 16384, "x86_64": 4096}
_APPLE_HEADER_ROOM = 512  # The header needs this many spare bytes for a longer install name and a signature.


def faults(path: Path, target: Target, symbols: list[str]) -> list[str]:
    """Return what is wrong with the library, as one for `target` that holds these kernels."""
    if target.is_browser:
        if not (module := read_side_module(path)):
            return ["it is not a side module of WebAssembly"]
        return _wrong_symbols(target, symbols, *module)
    lief.logging.disable()  # It remarks on a Mach-O file's empty table of function starts, which is optional.
    binary = lief.parse(str(path))
    if target.is_apple:
        kind, inspect = lief.MachO.Binary, _mach_o
    else:
        kind, inspect = (lief.PE.Binary, _pe) if target.system == "windows" else (lief.ELF.Binary, _elf)
    if not isinstance(binary, kind):
        return [f"it is not in the format of {target.system}"]
    found = [fault for fault, holds in inspect(binary, target) if not holds]
    return found + _wrong_symbols(target, symbols, *_symbols(binary))


def _wrong_symbols(
    target: Target, symbols: list[str], libraries: set[str], undefined: set[str], exported: set[str]
) -> list[str]:
    allowed = system_symbols(target)
    differences = {
        "it needs other libraries": libraries - set(allowed),
        "undefined symbols": undefined.difference(*allowed.values()),
        "missing symbols": set(exports(target, symbols)) - exported,
    }
    return [f"{what}: {', '.join(sorted(names))}" for what, names in differences.items() if names]


def _symbols(binary: Any) -> tuple[set[str], set[str], set[str]]:
    """Return the libraries needed, the symbols imported, and the symbols exported by their C names."""
    if isinstance(binary, lief.PE.Binary):
        imported = {entry.name for library in binary.imports for entry in library.entries}
        return set(binary.libraries), imported, {entry.name for entry in binary.get_export().entries}
    imported = {symbol.name for symbol in binary.imported_symbols if symbol.name}
    exported = {symbol.name for symbol in binary.exported_symbols}
    if isinstance(binary, lief.ELF.Binary):
        return set(binary.libraries), imported, exported
    needed = {each.name for each in binary.libraries if each.command != lief.MachO.LoadCommand.TYPE.ID_DYLIB}
    return needed, imported, {name.removeprefix("_") for name in exported}


def _version(text: str) -> list[int]:
    return [int(part) for part in text.split(".")]


def _elf(binary: Any, target: Target) -> Iterator[tuple[str, bool]]:
    elf = lief.ELF
    yield "it is for another processor", binary.header.machine_type == getattr(elf.ARCH, target.arch.upper())
    yield "it is not a shared library", binary.header.file_type == elf.Header.FILE_TYPE.DYN
    page = ANDROID_PAGE if target.system == "android" or target.arch == "aarch64" else 4096
    loaded = [segment for segment in binary.segments if segment.type == elf.Segment.TYPE.LOAD]
    yield (
        f"a segment is not aligned to pages of {page} bytes",
        all(
            each.alignment >= page and (each.virtual_address - each.file_offset) % page == 0
            for each in loaded
        ),
    )
    yield (
        "some memory is both writable and executable",
        not any(each.has(elf.Segment.FLAGS.W) and each.has(elf.Segment.FLAGS.X) for each in binary.segments),
    )
    yield "its code needs relocating", not binary.has(elf.DynamicEntry.TAG.TEXTREL)
    yield "it has no soname", binary.has(elf.DynamicEntry.TAG.SONAME)
    versions = [
        each.name for need in binary.symbols_version_requirement for each in need.get_auxiliary_symbols()
    ]
    if target.system == "android":
        yield "it asks for glibc's versions of symbols", not versions
    else:
        needed = [_version(name.removeprefix("GLIBC_")) for name in versions]
        yield f"it needs a glibc after {GLIBC}", all(each <= _version(GLIBC) for each in needed)


def _mach_o(binary: Any, target: Target) -> Iterator[tuple[str, bool]]:
    header, platforms = lief.MachO.Header, lief.MachO.BuildVersion.PLATFORMS
    cpu = header.CPU_TYPE.ARM64 if target.arch == "aarch64" else header.CPU_TYPE.X86_64
    yield "it is for another processor", binary.header.cpu_type == cpu
    yield "it is not a dynamic library", binary.header.file_type == header.FILE_TYPE.DYLIB
    yield "its symbols are not bound to their libraries", binary.header.has(header.FLAGS.TWOLEVEL)
    platform, oldest = {
        "ios": (platforms.IOS, IOS),
        "ios-simulator": (platforms.IOS_SIMULATOR, IOS),
        "macos": (platforms.MACOS, MACOS),
    }[target.system]
    version = binary.build_version
    yield f"it is not marked for {target.system}", version.platform == platform
    yield f"it needs a system after {oldest}", list(version.minos[:2]) <= _version(oldest)
    page = _APPLE_PAGE[target.arch]
    yield (
        f"a segment is not aligned to pages of {page} bytes",
        all(each.virtual_address % page == 0 and each.file_offset % page == 0 for each in binary.segments),
    )
    yield (
        "its header has no room to be renamed and signed",
        binary.available_command_space >= _APPLE_HEADER_ROOM,
    )
    if target.system == "ios":
        info, text = binary.encryption_info, binary.get_segment("__TEXT")
        yield (
            "it lacks LC_ENCRYPTION_INFO_64 over all of its code, which the App Store requires",
            info is not None
            and info.command == lief.MachO.LoadCommand.TYPE.ENCRYPTION_INFO_64
            and (info.crypt_offset % page, info.crypt_id) == (0, 0)
            and 0 < info.crypt_offset <= min(section.offset for section in text.sections)
            and info.crypt_offset + info.crypt_size == text.file_size,
        )
    if target.system == "macos":
        yield "it has no signature, without which Apple silicon refuses it", binary.has_code_signature


def _pe(binary: Any, _target: Target) -> Iterator[tuple[str, bool]]:
    header = lief.PE.Header
    yield "it is for another processor", binary.header.machine == header.MACHINE_TYPES.AMD64
    yield "it is not a DLL", binary.header.has_characteristic(header.CHARACTERISTICS.DLL)
