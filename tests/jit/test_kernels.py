"""Calling kernels, compiled by numba and prebuilt, and building the library for each platform."""

import itertools
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from attnindex.jit import Array1, f32, kernel, load_word, popcount, prebuilt, signatures
from attnindex.jit.kernels import Kernel
from attnindex.jit.prebuilt import Library, UnusableLibraryError
from attnindex.jit.signatures import checker
from tests.support import sample_kernels, toy
from tools.wheels import link
from tools.wheels.export import export
from tools.wheels.machine_code import object_file
from tools.wheels.manifest import manifest
from tools.wheels.project import CHECKOUT
from tools.wheels.targets import TARGETS
from tools.wheels.verify import faults

HOST = {
    ("linux", "x86_64"): "linux-x86_64",
    ("linux", "aarch64"): "linux-aarch64",
    ("darwin", "arm64"): "macos-arm64",
    ("win32", "AMD64"): "windows-x86_64",
}[sys.platform, platform.machine()]
KERNELS = {name: each for name, each in vars(sample_kernels).items() if isinstance(each, Kernel)}
NUMBERS = itertools.count()


class Builder:
    """Builds the sample kernels, as a package beside their source."""

    def __init__(self, folder):
        self.folder, self.source, self.objects = folder, folder / "source", {}
        self.source.mkdir()
        shutil.copy(sample_kernels.__file__, self.source)
        shutil.copytree(CHECKOUT / "attnindex", folder / "attnindex", ignore=lambda *_: ["__pycache__"])
        shutil.copy(sample_kernels.__file__, folder)
        self.exported = export(folder, "sample_kernels")

    def build(self, name, number=None):
        target, package = TARGETS[name], self.folder / f"prebuilt{next(NUMBERS)}"
        package.mkdir()
        for level, processor in enumerate(target.levels):
            if processor not in self.objects:
                self.objects[processor] = object_file(self.exported, processor, level)
        build, source = manifest(self.source, self.exported.kernels)
        (package / "manifest.py").write_text(source)
        code = [self.objects[processor] for processor in target.levels]
        return link.link(target, code, self.exported.symbols, number or build, package)

    def load(self, path, root=None):
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(self.folder)
            return Library(path.parent.name, root or self.source)


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    pytest.importorskip("ziglang", reason="needs the wheels extra")
    return Builder(tmp_path_factory.mktemp("build"))


@pytest.fixture(scope="module")
def built(builder):
    return builder.build(HOST)


def bound(library):
    def bind(each):
        run, check = (
            library.bind(f"sample_kernels.{each.__name__}", each.parameters),
            checker(each.__name__, each.parameters),
        )
        return lambda *arguments: run(*check(arguments))

    return SimpleNamespace(**{name: bind(each) for name, each in KERNELS.items()})


@pytest.fixture(params=["numba", "prebuilt", "prebuilt for the oldest processor"])
def kernels(request):
    if request.param == "numba":
        return sample_kernels
    library = request.getfixturevalue("builder").load(request.getfixturevalue("built"))
    if "oldest" in request.param:
        library.level = 0
    return bound(library)


@pytest.mark.slow
def test_scalars_go_in_and_come_out_whole(kernels):
    out = np.zeros(1, f32)
    returned = kernels.scalars(out, np.int32(4), 3, np.True_, 0.1, 2**64 - 1, 255)
    assert returned == (-4, 1.5, False, float(f32(0.2)), 2**64 - 1, 255)
    assert list(map(type, returned)) == [int, float, bool, float, int, int]
    assert out[0] == f32(8.1)


@pytest.mark.slow
def test_returned_arrays_share_memory_and_outlive_each_other(kernels):
    image = np.arange(6, dtype=np.uint8).reshape(2, 3)
    expected = np.outer(range(3), image)
    tail, strided, ones, constant = kernels.views(image, 3)
    assert (tail.dtype, ones.dtype) == (np.int32, bool)
    assert (tail.tolist(), ones.tolist(), constant.tolist()) == (expected[1:].tolist(), [True] * 3, [5, 7])
    assert np.shares_memory(tail, strided) and tail.flags.writeable
    del tail
    kernels.views(image + 9, 3)
    assert np.array_equal(strided, expected[:, ::2])


def test_returned_arrays_are_freed(kernels):
    resource = pytest.importorskip("resource")
    image = np.ones((1000, 1000), np.uint8)
    kernels.views(image, 5)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(50):  # A gigabyte in all.
        kernels.views(image, 5)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.2 * before


def test_read_only_strided_unaligned_and_empty_arrays_are_read(kernels):
    values = np.arange(200, dtype=f32)
    unaligned = np.frombuffer(b"x" + values.tobytes(), f32, offset=1)
    assert kernels.dot(unaligned, values[::-1]) == values @ values[::-1]
    assert kernels.dot(values[:0], values[:0]) == 0
    image = np.arange(6, dtype=np.uint8).reshape(2, 3)
    assert kernels.views(image.T, 2)[0].tolist() == [[0, 3, 1, 4, 2, 5]]


def test_arithmetic_is_neither_reordered_nor_fused(kernels):
    a, b = np.random.default_rng(0).standard_normal((2, 5000), f32)
    assert kernels.dot(a, b) == np.cumsum(a * b)[-1]


def test_the_c_library_is_reached(kernels):
    values, out, expected = np.linspace(0.1, 3, 50, dtype=f32), np.zeros(50, f32), np.zeros(50)
    assert kernels.maths(values, out) is None
    sample_kernels.maths.function(values, expected)
    assert out == pytest.approx(expected, abs=1e-4)


def test_intrinsics_match_their_plain_forms(kernels):
    data = np.random.default_rng(0).integers(0, 256, 64, np.uint8)
    addresses = data.ctypes.data + np.array([0, 3, 17])
    expected = sum(np.unpackbits(data[start + 8 : start + 16]).sum() for start in (0, 3, 17))
    assert (
        kernels.bits_at(addresses, 1) == expected == sum(popcount(load_word(each, 1)) for each in addresses)
    )


def test_a_failed_allocation_raises(kernels):
    image = np.zeros((1, 1), np.uint8)
    with pytest.raises(MemoryError):
        kernels.views(image, 2**58)
    with pytest.raises(ValueError, match="negative"):
        kernels.views(image, -1)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (
            0,
            np.zeros(1),
            "`out` must be a writable, C-contiguous 1-D array of float32, not a 1-D array of float64",
        ),
        (0, np.zeros((1, 1), f32), "not a 2-D array"),
        (0, np.zeros(1, ">f4"), "not a 1-D array of >f4"),
        (0, np.zeros(4, f32)[::2], "not a strided"),
        (0, np.frombuffer(bytes(4), f32), "not a read-only"),
        (0, [0.0], "not list"),
        (1, 1.5, "`whole` must be a scalar of type int64, not 1.5"),
        (2, None, "`real`"),
        (3, 2, "`flag`"),
        (6, 256, "`byte`"),
    ],
)
def test_a_wrong_argument_is_named(position, value, message):
    arguments = [np.zeros(1, f32), 1, 1.0, True, 1.0, 1, 1]
    arguments[position] = value
    with pytest.raises(TypeError, match=message):
        sample_kernels.scalars(*arguments)
    with pytest.raises(TypeError, match="takes 7 arguments, not 6"):
        sample_kernels.scalars(*arguments[:6])


def test_indices_of_32_bits_are_widened_only_where_numpy_makes_them(monkeypatch):
    indices = np.arange(6, dtype=np.int32)
    check = checker("bits_at", sample_kernels.bits_at.parameters)
    with pytest.raises(TypeError, match="not a 1-D array of int32"):
        check([indices, 0])
    monkeypatch.setattr(signatures, "INDEX_DTYPE", np.dtype(np.int32))
    widened, _ = check([indices[::2], 0])
    assert (widened.dtype, widened.tolist()) == (np.int64, [0, 2, 4])


def test_a_signature_must_be_whole():
    def half(declared: Array1[f32], plain: np.ndarray): ...

    with pytest.raises(TypeError, match="annotate `plain`"):
        kernel(half)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.slow
def test_each_platform_links_and_passes_its_checks_alone(builder, name):
    path, symbols = builder.build(name), builder.exported.symbols
    assert [other for other, target in TARGETS.items() if not faults(path, target, symbols)] == [name]
    assert "missing symbols: absent_0" in faults(path, TARGETS[name], [*symbols, "absent"])[0]


@pytest.mark.slow
def test_small_pages_and_unknown_symbols_are_found(builder, monkeypatch):
    target, symbols = TARGETS["android-arm64"], builder.exported.symbols
    monkeypatch.setattr(link, "ANDROID_PAGE", 4096)
    path = builder.build("android-arm64")
    monkeypatch.setattr(link, "LIBC", [name for name in link.LIBC if name != "malloc"])
    assert faults(path, target, symbols) == [
        "a segment is not aligned to pages of 16384 bytes",
        "undefined symbols: malloc",
    ]
    with pytest.raises(subprocess.CalledProcessError):
        builder.build("ios-arm64")


def test_a_library_is_refused_beside_other_source(builder, built, tmp_path):
    source = Path(sample_kernels.__file__).read_text()
    (tmp_path / "sample_kernels.py").write_text(source.replace("[3, 5, 7]", "[3, 5, 8]"))
    with pytest.raises(UnusableLibraryError, match=r"sample_kernels.py is not the file"):
        builder.load(built, tmp_path)


def test_a_library_is_refused_beside_other_weights(tmp_path, monkeypatch):
    """Kernels have the fitted weights of a JSON file compiled in."""
    (tmp_path / "weights.json").write_text("[1]")
    (tmp_path / "refitted").mkdir()
    (tmp_path / "refitted" / "manifest.py").write_text(manifest(tmp_path, {})[1])
    (tmp_path / "weights.json").write_text("[2]")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UnusableLibraryError, match=r"weights.json is not the file"):
        Library("refitted", tmp_path)


def test_the_lmdb_package_writes_where_the_library_cannot_be_loaded(toy_index, monkeypatch):
    monkeypatch.setattr(prebuilt, "is_prebuilt", lambda: True)
    monkeypatch.setattr(prebuilt, "PREBUILT", "tests.support")  # This package holds no library.
    monkeypatch.setattr("attnindex.store.lmdb.engine.bundled_code", prebuilt.bundled_code.__wrapped__)
    assert toy.fill(toy_index, [1]).added == ["k1"]
    monkeypatch.setitem(sys.modules, "lmdb", None)
    with pytest.raises(UnusableLibraryError, match="Reinstall"):
        toy.fill(toy_index, [2])


def test_a_library_serves_an_app_that_keeps_no_source(builder, built, tmp_path):
    assert bound(builder.load(built, tmp_path)).dot(np.ones(3, f32), np.ones(3, f32)) == 3


def test_a_library_from_another_build_or_a_damaged_one_is_refused(builder):
    with pytest.raises(UnusableLibraryError, match="from another build"):
        builder.load(builder.build(HOST, number=1))
    path = builder.build(HOST)
    path.write_bytes(b"")
    with pytest.raises(UnusableLibraryError, match="Reinstall"):
        builder.load(path)
    path.unlink()
    with pytest.raises(UnusableLibraryError, match="missing"):
        builder.load(path)


@pytest.mark.slow
def test_an_ios_library_without_encryption_info_is_refused(builder, monkeypatch):
    monkeypatch.setattr(link, "_add_encryption_info", lambda _: None)
    (fault,) = faults(builder.build("ios-arm64"), TARGETS["ios-arm64"], builder.exported.symbols)
    assert "LC_ENCRYPTION_INFO_64" in fault


@pytest.mark.parametrize("system", ["x86_64-linux-gnu", "aarch64-linux-gnu", "aarch64-macos"])
@pytest.mark.slow
def test_the_numbers_given_to_lmdb_are_those_of_the_systems_headers(tmp_path, system):
    """Android has the same numbers as Linux, and iOS the same as macOS."""
    pytest.importorskip("ziglang", reason="needs the wheels extra")
    compiler, ours = (
        [sys.executable, "-m", "ziglang", "cc", "-target", system],
        CHECKOUT / "tools/wheels/system.h",
    )
    macros = subprocess.check_output([*compiler, "-E", "-dM", "-xc", ours], text=True)
    numbers = re.findall(r"^#define ((?:E|O_|F_|FD_|SEEK_|PROT_|MAP_)\w+) (\d\w*)$", macros, re.MULTILINE)
    lines = [f"#include <{name}.h>" for name in ("errno", "fcntl", "sys/mman", "unistd")]
    lines += [f'_Static_assert({name} == {value}, "{name}");' for name, value in numbers]
    (tmp_path / "numbers.c").write_text("\n".join(lines))
    subprocess.run([*compiler, "-c", "numbers.c"], cwd=tmp_path, check=True)
    assert len(numbers) > 20
