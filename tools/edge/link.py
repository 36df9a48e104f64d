"""Link object files and runtime.c into a shared library, with the clang and linkers inside ziglang.

No platform's SDK is needed. The kernels call only the C library's functions that are listed here, and a
stub that names them stands in for it. Any other undefined symbol fails the link.
"""

import subprocess
import sys
from pathlib import Path

from tools.edge.targets import ANDROID_API, GLIBC, IOS, MACOS, Target

LIBC = ["free", "malloc", "memcpy", "memmove", "memset"]
_MATHS = "acos asin atan atan2 cbrt cos cosh exp exp2 expm1 fmod log log10 log1p log2 pow sin sinh tan tanh"
_MATHS += " ceil floor hypot ldexp nearbyint rint round sqrt trunc"
LIBM = [name + suffix for name in _MATHS.split() for suffix in ("", "f")]

# What LLVM calls in place of the above, where it knows that a system has it.
_GNU_LIBM = ["sincos", "sincosf"]
_APPLE = ["__bzero", "__sincos_stret", "__sincosf_stret", "bzero", "memset_pattern16"]

RUNTIME_EXPORTS = ["attn_build", "attn_level", "attn_release"]
ANDROID_PAGE = 16384  # Google Play requires libraries that load with pages of this size.


def system_symbols(target: Target) -> dict[str, list[str]]:
    """Return the system's libraries that the kernels may use, each with its functions."""
    if target.is_apple:
        return {"/usr/lib/libSystem.B.dylib": ["dyld_stub_binder", *(f"_{n}" for n in LIBC + LIBM + _APPLE)]}
    if target.system == "windows":  # There these two exist only in headers.
        maths = [name for name in LIBM if name not in ("hypotf", "ldexpf")]
        return {"ucrtbase.dll": LIBC + maths, "ntdll.dll": ["__chkstk"]}
    version = ".6" if target.system == "linux" else ""
    return {f"libc.so{version}": LIBC, f"libm.so{version}": LIBM + _GNU_LIBM}


def exports(target: Target, symbols: list[str]) -> list[str]:
    return RUNTIME_EXPORTS + [f"{name}_{level}" for name in symbols for level in range(len(target.levels))]


def link(target: Target, objects: list[bytes], symbols: list[str], build: int, folder: Path) -> Path:
    """Return the library, made in the empty `folder` from one object file a level."""
    files = [f"level{level}.o" for level in range(len(objects))]
    for name, content in zip(files, objects, strict=True):
        (folder / name).write_bytes(content)
    source = Path(__file__).with_name("runtime.c")
    _compile(target, folder, source, "runtime.o", f"-DBUILD={build}ull", f"-DLEVELS={len(objects)}")
    files.append("runtime.o")
    if target.system == "windows":
        _link_windows(target, folder, files, symbols)
    elif target.system == "android":
        _link_android(target, folder, files)
    elif target.system == "linux":  # Zig has stubs of glibc, with the symbols' versions.
        _build_lib(target, folder, f"linux-gnu.{GLIBC}", *files, "-lc", "-z", "defs")
    else:
        _link_apple(target, folder, files)
    return folder / target.library_name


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


def _link_android(target: Target, folder: Path, files: list[str]) -> None:
    stubs = system_symbols(target)
    for library, names in stubs.items():
        (folder / "stub.c").write_text("".join(f"void {name}(void) {{}}\n" for name in names))
        _compile(target, folder, folder / "stub.c", "stub.o", "-fvisibility=default")
        _zig(folder, "ld.lld", "-shared", "-soname", library, "stub.o", "-o", library)
    options = ["-shared", "--strip-all", "--no-undefined", "--eh-frame-hdr", "--hash-style=both"]
    options += ["-z", "now", "-z", "noexecstack", "-z", f"max-page-size={ANDROID_PAGE}"]
    options += ["-soname", "libattnindex_kernels.so"]
    _zig(folder, "ld.lld", *options, *files, *stubs, "-o", target.library_name)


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
    _build_lib(target, folder, system[target.system], *files, "-L.", *naming)


def _link_windows(target: Target, folder: Path, files: list[str], symbols: list[str]) -> None:
    stubs = []
    for library, names in system_symbols(target).items():
        (folder / "stub.def").write_text("\n".join([f"LIBRARY {library}", "EXPORTS", *names]))
        stubs.append(f"{library}.lib")
        _zig(folder, "dlltool", "-m", "i386:x86-64", "-d", "stub.def", "-l", stubs[-1])
    (folder / "exports.def").write_text("\n".join(["EXPORTS", *exports(target, symbols)]))
    options = ["-dll", "-noentry", "-nodefaultlib", "-Brepro", "-def:exports.def"]
    _zig(folder, "lld-link", *options, *files, *stubs, f"-out:{target.library_name}")
