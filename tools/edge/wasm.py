"""Read the names that a WebAssembly library imports and exports. LIEF does not know this format."""

from io import BytesIO
from pathlib import Path

_START = b"\0asm\1\0\0\0"
_CUSTOM, _IMPORTS, _EXPORTS = 0, 2, 7  # Kinds of section.
_FUNCTION, _TABLE, _MEMORY, _GLOBAL = range(4)  # Kinds of import.


def read_side_module(path: Path) -> tuple[set[str], set[str], set[str]] | None:
    """Return the modules imported from, the names imported, and those exported. None for any other file."""
    file = BytesIO(path.read_bytes())
    if file.read(len(_START)) != _START:
        return None
    sections = {}
    while kind := file.read(1):
        sections.setdefault(kind[0], BytesIO(file.read(_number(file))))
    if next(iter(sections), None) != _CUSTOM or _name(sections[_CUSTOM]) != "dylink.0":
        return None
    imports, exports = (sections.get(kind, BytesIO(b"\0")) for kind in (_IMPORTS, _EXPORTS))
    imported = [_import(imports) for _ in range(_number(imports))]
    exported = {_export(exports) for _ in range(_number(exports))}
    return {module for module, _ in imported}, {name for _, name in imported}, exported


def _import(section: BytesIO) -> tuple[str, str]:
    module, name, kind = _name(section), _name(section), _number(section)
    if kind in (_TABLE, _GLOBAL):
        _number(section)  # The type of its values.
    flags = _number(section)  # A function's type, whether a global changes, or whether a size has a maximum.
    if kind in (_TABLE, _MEMORY):
        for _ in range(1 + flags % 2):
            _number(section)
    return module, name


def _export(section: BytesIO) -> str:
    name, _kind, _index = _name(section), _number(section), _number(section)
    return name


def _name(file: BytesIO) -> str:
    return file.read(_number(file)).decode()


def _number(file: BytesIO) -> int:
    """Read an unsigned LEB128 number: seven bits a byte, the lowest first."""
    (byte,) = file.read(1)
    return byte if byte < 0x80 else byte - 0x80 + (_number(file) << 7)
