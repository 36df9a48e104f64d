"""Read the names that a WebAssembly library imports and exports. LIEF does not know this format."""

from io import BytesIO
from pathlib import Path

_MAGIC_AND_VERSION = b"\0asm\1\0\0\0"
# These numbers are from the specification of the binary format.
_CUSTOM_SECTION = 0
_IMPORT_SECTION = 2
_EXPORT_SECTION = 7
_TABLE_IMPORT = 1
_MEMORY_IMPORT = 2
_GLOBAL_IMPORT = 3


def read_side_module(path: Path) -> tuple[set[str], set[str], set[str]] | None:
    """Return the modules imported from, the names imported, and those exported. None for any other file."""
    file = BytesIO(path.read_bytes())
    if file.read(len(_MAGIC_AND_VERSION)) != _MAGIC_AND_VERSION:
        return None
    sections = {}
    while kind := file.read(1):
        sections.setdefault(kind[0], BytesIO(file.read(_leb128(file))))
    if next(iter(sections), None) != _CUSTOM_SECTION or _name(sections[_CUSTOM_SECTION]) != "dylink.0":
        return None
    imports, exports = (sections.get(kind, BytesIO(b"\0")) for kind in (_IMPORT_SECTION, _EXPORT_SECTION))
    imported = [_import(imports) for _ in range(_leb128(imports))]
    exported = {_export(exports) for _ in range(_leb128(exports))}
    return {module for module, _ in imported}, {name for _, name in imported}, exported


def _import(section: BytesIO) -> tuple[str, str]:
    module, name, kind = _name(section), _name(section), _leb128(section)
    if kind in (_TABLE_IMPORT, _GLOBAL_IMPORT):
        _leb128(section)  # The type of its values.
    # This is a function's type, a global's mutability, or whether a size has a maximum.
    flags = _leb128(section)
    if kind in (_TABLE_IMPORT, _MEMORY_IMPORT):
        for _ in range(1 + flags % 2):
            _leb128(section)
    return module, name


def _export(section: BytesIO) -> str:
    name, _kind, _index = _name(section), _leb128(section), _leb128(section)
    return name


def _name(file: BytesIO) -> str:
    return file.read(_leb128(file)).decode()


def _leb128(file: BytesIO) -> int:
    """Read an unsigned LEB128 number: seven bits a byte, the lowest first."""
    (byte,) = file.read(1)
    return byte if byte < 0x80 else byte - 0x80 + (_leb128(file) << 7)
