"""The platforms that get a wheel."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Processor:
    """What LLVM generates code for."""

    triple: str
    cpu: str
    features: str = ""


@dataclass(frozen=True)
class Target:
    """A wheel's platform. Its library has each kernel once for each of `levels`, the oldest first."""

    tag: str
    system: Literal["linux", "android", "ios", "ios-simulator", "macos", "windows", "pyodide"]
    arch: Literal["x86_64", "aarch64", "wasm32"]
    levels: tuple[Processor, ...]

    @property
    def is_phone(self) -> bool:
        return self.system in ("android", "ios", "ios-simulator")

    @property
    def is_apple(self) -> bool:
        return self.system in ("macos", "ios", "ios-simulator")

    @property
    def is_browser(self) -> bool:
        """LMDB's files depend on the size of a pointer, so a browser only reads, and gets no LMDB."""
        return self.system == "pyodide"

    @property
    def library_name(self) -> str:
        """A name that Python takes for an extension module. Flet moves only those with an ABI tag."""
        return "kernels.pyd" if self.system == "windows" else f"kernels{'.abi3' * self.is_phone}.so"


def _x86(triple: str) -> tuple[Processor, ...]:
    """The levels that `attn_level` in runtime.c chooses from: SSE4.2, AVX2, and AVX-512 with popcount."""
    return (
        Processor(triple, "x86-64-v2"),
        Processor(triple, "x86-64-v3"),
        Processor(triple, "x86-64-v4", "+avx512vpopcntdq,-prefer-256-bit"),
    )


# Android reserves x18. Doing so on Linux too gives both the same code, which can be tested under qemu.
_ARM = (Processor("aarch64-unknown-linux-gnu", "generic", "+neon,+reserve-x18"),)
_X86 = _x86("x86_64-unknown-linux-gnu")
# Chrome 91, Firefox 89 and Safari 16.4 all have these. Relaxed SIMD would differ between processors.
_WASM_FEATURES = "+simd128,+bulk-memory,+mutable-globals,+nontrapping-fptoint,+sign-ext"
_WASM = (Processor("wasm32-unknown-emscripten", "mvp", _WASM_FEATURES),)

# The oldest versions that are supported.
GLIBC = "2.17"
ANDROID_API = 24
IOS = "13.0"
MACOS = "11.0"

TARGETS = {
    "linux-x86_64": Target("manylinux_2_17_x86_64", "linux", "x86_64", _X86),
    "linux-aarch64": Target("manylinux_2_17_aarch64", "linux", "aarch64", _ARM),
    "android-arm64": Target("android_24_arm64_v8a", "android", "aarch64", _ARM),
    "android-x86_64": Target("android_24_x86_64", "android", "x86_64", _X86),  # The emulator.
    "ios-arm64": Target(
        "ios_13_0_arm64_iphoneos", "ios", "aarch64", (Processor(f"arm64-apple-ios{IOS}", "apple-a7"),)
    ),
    # Flet builds an iOS app only if each package also has wheels for both simulators.
    "ios-simulator-arm64": Target(
        "ios_13_0_arm64_iphonesimulator",
        "ios-simulator",
        "aarch64",
        (Processor(f"arm64-apple-ios{IOS}-simulator", "apple-a7"),),
    ),
    "ios-simulator-x86_64": Target(
        "ios_13_0_x86_64_iphonesimulator",
        "ios-simulator",
        "x86_64",
        _x86(f"x86_64-apple-ios{IOS}-simulator")[:1],
    ),
    "macos-arm64": Target(
        "macosx_11_0_arm64", "macos", "aarch64", (Processor(f"arm64-apple-macos{MACOS}", "apple-m1"),)
    ),
    "windows-x86_64": Target("win_amd64", "windows", "x86_64", _x86("x86_64-pc-windows-msvc")[:2]),
    "pyodide": Target("pyemscripten_2026_0_wasm32", "pyodide", "wasm32", _WASM),
}
