"""Link object files, runtime.c and writer.c into a shared library, with the clang and linkers inside ziglang.

No platform's SDK is needed. The code calls only the C library's functions that are listed here, and a
stub that names them stands in for it. Any other undefined symbol fails the link.
"""

import struct
import subprocess
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tools.wheels.lmdb_source import lmdb_source, system_headers
from tools.wheels.targets import ANDROID_API, GLIBC, IOS, MACOS, TARGETS, Target

_MEMORY = ["free", "malloc", "memcpy", "memmove", "memset"]
# Only LMDB needs the other functions here, and those of the next three lists.
LIBC = [*_MEMORY, "abort", "calloc", "memcmp", "realloc", "strlen", "strncmp"]
_POSIX = "close fcntl getpagesize lseek mmap munmap open pread pwrite strcpy strdup writev"
_ERRNO = {"linux": "__errno_location", "android": "__errno"}
_WIN32 = {
    "kernel32.dll": """
        CloseHandle CreateEventA CreateFileMappingA CreateFileW CreateMutexA CreateThread FlushFileBuffers
        FlushViewOfFile FormatMessageA GetCurrentProcessId GetCurrentThreadId GetFileInformationByHandle
        GetFileSize GetFileSizeEx GetLastError GetSystemInfo GetVersion LockFile LockFileEx MapViewOfFileEx
        MultiByteToWideChar OpenMutexA OpenProcess ReadFile ReleaseMutex SetEndOfFile SetEvent
        SetFilePointer SignalObjectAndWait TlsAlloc TlsFree TlsGetValue TlsSetValue UnlockFile
        UnmapViewOfFile WaitForSingleObject WriteFile
    """,
    "advapi32.dll": "InitializeSecurityDescriptor SetSecurityDescriptorDacl",
}
_MATHS = "acos asin atan atan2 cbrt cos cosh exp exp2 expm1 fmod log log10 log1p log2 pow sin sinh tan tanh"
_MATHS += " ceil floor hypot ldexp nearbyint rint round sqrt trunc"
LIBM = [name + suffix for name in _MATHS.split() for suffix in ("", "f")]

# LLVM calls these in place of the functions above, on the systems that it knows to have them.
_GNU_LIBM = ["sincos", "sincosf"]
_APPLE = ["__bzero", "__sincos_stret", "__sincosf_stret", "bzero", "memset_pattern16"]
# Emscripten's loader provides these to every library.
_EMSCRIPTEN = ["memory", "__indirect_function_table", "__memory_base", "__stack_pointer", "__table_base"]
_EMSCRIPTEN += ["__multi3"]  # This 128-bit multiply checks an array's size for overflow.

RUNTIME_EXPORTS = ["attn_build", "attn_level", "attn_release"]
_LMDB_EXPORTS = [
    f"attn_lmdb_{name}"
    for name in ("open", "close", "commit", "get", "put", "delete", "seek", "size", "reason")
]
ANDROID_PAGE = 16384  # Google Play requires libraries that load with pages of this size.
IOS_PAGE = 16384  # The page size of iOS, which is also the unit that the App Store encrypts.
_MACH_HEADER_BYTES = 32
_LC_ENCRYPTION_INFO_64 = 0x2C  # The number of a Mach-O load command.


def system_symbols(target: Target) -> dict[str, list[str]]:
    """Return the system's libraries that the code may use, each with its functions."""
    if target.is_browser:
        return {"env": [*_MEMORY, *LIBM, *_GNU_LIBM, *_EMSCRIPTEN]}
    if target.is_apple:
        names = [*LIBC, *_POSIX.split(), "__error", *LIBM, *_APPLE]
        return {"/usr/lib/libSystem.B.dylib": ["dyld_stub_binder", *(f"_{name}" for name in names)]}
    if target.system == "windows":  # On Windows, `hypotf` and `ldexpf` exist only in headers.
        maths = [name for name in LIBM if name not in ("hypotf", "ldexpf")]
        runtime = [*LIBC, *maths, "_aligned_free", "_aligned_malloc", "_strdup", "wcscpy"]
        win32 = {library: names.split() for library, names in _WIN32.items()}
        return {"ucrtbase.dll": runtime, "ntdll.dll": ["__chkstk"], **win32}
    version = ".6" if target.system == "linux" else ""
    libc = [*LIBC, *_POSIX.split(), "fdatasync", _ERRNO[target.system]]
    threads = {"libpthread.so.0": []} if version else {}  # An old glibc has `open` and the like there too.
    return {f"libc.so{version}": libc, f"libm.so{version}": LIBM + _GNU_LIBM, **threads}


def exports(target: Target, symbols: list[str]) -> list[str]:
    kernels = [f"{name}_{level}" for name in symbols for level in range(len(target.levels))]
    return RUNTIME_EXPORTS + ([] if target.is_browser else _LMDB_EXPORTS) + kernels


def link(target: Target, objects: list[bytes], symbols: list[str], build: int, folder: Path) -> Path:
    """Return the library, made in the empty `folder` from the object files of all its levels."""
    files = [f"kernels{number}.o" for number in range(len(objects))]
    for name, content in zip(files, objects, strict=True):
        (folder / name).write_bytes(content)
    source = Path(__file__).with_name("runtime.c")
    _compile(target, folder, source, "runtime.o", f"-DBUILD={build}ull", f"-DLEVELS={len(target.levels)}")
    files.append("runtime.o")
    if not target.is_browser:
        (folder / "writer.o").write_bytes(lmdb_object(target))
        files.append("writer.o")
    if target.is_browser:
        _link_browser(target, folder, files, symbols)
    elif target.system == "windows":
        _link_windows(target, folder, files, symbols)
    elif target.system == "android":
        _link_android(target, folder, files)
    elif target.system == "linux":  # Zig has stubs of glibc, with the symbols' versions.
        _build_lib(target, folder, f"linux-gnu.{GLIBC}", *files, "-lc", "-z", "defs")
    else:
        _link_apple(target, folder, files)
    return folder / target.library_name


@cache
def lmdb_object(target: Target) -> bytes:
    """Compile LMDB. Zig comes with MinGW's headers for Windows; elsewhere system.h stands in for all."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if target.system == "windows":
            zig = Path(find_spec("ziglang").origin).parent / "lib"
            options = ["--target=x86_64-w64-windows-gnu", "-D_UCRT"]
            options += [f"-isystem{zig / part}" for part in ("include", "libc/include/any-windows-any")]
        else:
            options = ["-nostdinc", f"-I{folder}"]
            for header in system_headers():
                (folder / header).parent.mkdir(exist_ok=True)
                (folder / header).touch()
        options += ["-Wno-unused", "-ffunction-sections", "-fdata-sections", f"-isystem{lmdb_source()}"]
        options += ["-ffixed-x18"] * (target.arch == "aarch64")
        _compile(target, folder, Path(__file__).with_name("writer.c"), "writer.o", *options)
        return (folder / "writer.o").read_bytes()


def _zig(folder: Path, *arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "ziglang", *map(str, arguments)], cwd=folder, check=True)


def _compile(target: Target, folder: Path, source: Path, output: str, *options: str) -> None:
    android = target.system == "android"
    triple = f"{target.arch}-linux-android{ANDROID_API}" if android else target.levels[0].triple
    flags = ["-O2", "-ffreestanding", "-fno-stack-protector", "-fvisibility=hidden", "-Wall", "-Werror"]
    flags += ["-fPIC"] * (target.system != "windows") + ["-mno-outline-atomics"] * (target.arch == "aarch64")
    _zig(folder, "clang", f"--target={triple}", *flags, *options, "-c", source, "-o", output)


def _build_lib(target: Target, folder: Path, system: str, *arguments: str) -> None:
    bare = ["-dynamic", "-OReleaseFast", "-fstrip", "-fno-compiler-rt", "-fno-ubsan-rt"]
    output = ["--name", "attnindex_kernels", f"-femit-bin={target.library_name}"]
    _zig(folder, "build-lib", *bare, *output, "-target", f"{target.arch}-{system}", *arguments)


def _link_browser(target: Target, folder: Path, files: list[str], symbols: list[str]) -> None:
    """Make one of Emscripten's side modules, which Pyodide loads as it does an extension module."""
    (folder / "imports.txt").write_text("\n".join(system_symbols(target)["env"]))
    # A call whose types differ from its callee's is only a warning here, and would be a trap there.
    options = ["-shared", "--experimental-pic", "-Bsymbolic", "--strip-all", "--fatal-warnings"]
    options += ["--allow-undefined-file=imports.txt"]
    options += [f"--export={name}" for name in exports(target, symbols)]
    _zig(folder, "wasm-ld", *options, *files, "-o", target.library_name)


def _link_android(target: Target, folder: Path, files: list[str]) -> None:
    stubs = system_symbols(target)
    for library, names in stubs.items():
        (folder / "stub.c").write_text("".join(f"void {name}(void) {{}}\n" for name in names))
        _compile(target, folder, folder / "stub.c", "stub.o", "-fvisibility=default")
        _zig(folder, "ld.lld", "-shared", "-soname", library, "stub.o", "-o", library)
    options = ["-shared", "--strip-all", "--no-undefined", "--eh-frame-hdr", "--hash-style=both"]
    options += ["-z", "now", "-z", "noexecstack", "-z", f"max-page-size={ANDROID_PAGE}"]
    options += ["--gc-sections", "-soname", "libattnindex_kernels.so"]
    _zig(folder, "ld.lld", *options, *files, *stubs, "-o", target.library_name)


def android_stand_in(glibc: Path, folder: Path) -> None:
    """Write a libc.so for tests under qemu: glibc, and the one function that Android names otherwise."""
    source = folder / "errno.c"
    source.write_text("int *__errno_location(void);\nint *__errno(void) { return __errno_location(); }\n")
    _compile(TARGETS["android-arm64"], folder, source, "errno.o", "-fvisibility=default")
    _zig(folder, "ld.lld", "-shared", "errno.o", glibc, "-o", "libc.so")


def _link_apple(target: Target, folder: Path, files: list[str]) -> None:
    ((library, names),) = system_symbols(target).items()
    platform = f"{target.arch.replace('aarch64', 'arm64')}-{target.system}"
    (folder / "libSystem.tbd").write_text(
        f"--- !tapi-tbd\ntbd-version: 4\ntargets: [ {platform} ]\ninstall-name: '{library}'\n"
        f"exports:\n  - targets: [ {platform} ]\n    symbols: [ {', '.join(names)} ]\n...\n"
    )
    system = {"macos": f"macos.{MACOS}", "ios": f"ios.{IOS}", "ios-simulator": f"ios.{IOS}-simulator"}
    # An app's build renames the library and signs it, which needs room in the header.
    naming = ["-install_name", f"@rpath/{target.library_name}", "-headerpad_max_install_names"]
    if target.system == "ios":  # The code starts after the first page, which is never encrypted.
        naming += ["-headerpad", hex(IOS_PAGE)]
    _build_lib(target, folder, system[target.system], *files, "-L.", *naming)
    if target.system == "ios":
        _add_encryption_info(folder / target.library_name)


def _add_encryption_info(library: Path) -> None:
    """Add the load command that tells the App Store what to encrypt, which Zig's linker leaves out.

    The range is that of Apple's linker: the text segment, except the pages that hold the header.
    """
    data = bytearray(library.read_bytes())
    count, size = struct.unpack_from("<II", data, 16)
    name, text_start, text_size = struct.unpack_from("<16s16xQQ", data, _MACH_HEADER_BYTES + 8)
    assert (name.rstrip(b"\0"), text_start) == (b"__TEXT", 0)
    command = struct.pack("<6I", _LC_ENCRYPTION_INFO_64, 24, IOS_PAGE, text_size - IOS_PAGE, 0, 0)
    place = slice(_MACH_HEADER_BYTES + size, _MACH_HEADER_BYTES + size + len(command))
    assert not any(data[place])
    data[place] = command
    struct.pack_into("<II", data, 16, count + 1, size + len(command))
    library.write_bytes(data)


def _link_windows(target: Target, folder: Path, files: list[str], symbols: list[str]) -> None:
    stubs = []
    for library, names in system_symbols(target).items():
        (folder / "stub.def").write_text("\n".join([f"LIBRARY {library}", "EXPORTS", *names]))
        stubs.append(f"{library}.lib")
        _zig(folder, "dlltool", "-m", "i386:x86-64", "-d", "stub.def", "-l", stubs[-1])
    (folder / "exports.def").write_text("\n".join(["EXPORTS", *exports(target, symbols)]))
    options = ["-dll", "-noentry", "-nodefaultlib", "-Brepro", "-def:exports.def"]
    options += ["-alternatename:___chkstk_ms=__chkstk"]  # MinGW's name for the same probe of the stack.
    _zig(folder, "lld-link", *options, *files, *stubs, f"-out:{target.library_name}")
