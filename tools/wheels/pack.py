"""Write a wheel. Its `target` is None if it has no compiled library, and so serves every platform."""

from pathlib import Path

from wheel.wheelfile import WheelFile

from tools.wheels import project
from tools.wheels.lmdb_source import licence
from tools.wheels.targets import Target


def _tag(target: Target | None) -> str:
    return f"py3-none-{target.tag if target else 'any'}"


def wheel_name(target: Target | None) -> str:
    return f"{project.stem()}-{_tag(target)}.whl"


def _dist_info(target: Target | None) -> dict[str, bytes]:
    """Return the files that describe a wheel, except RECORD."""
    metadata = project.metadata(target)
    scripts = "".join(f"{name} = {function}\n" for name, function in metadata.scripts.items())
    header = {
        "Wheel-Version": "1.0",
        "Generator": "attnindex",
        "Root-Is-Purelib": "false" if target else "true",
        "Tag": _tag(target),
    }
    files = {
        "METADATA": bytes(metadata.as_rfc822()),
        "WHEEL": "".join(f"{name}: {value}\n" for name, value in header.items()).encode(),
        "entry_points.txt": f"[console_scripts]\n{scripts}".encode(),
        "licenses/LICENSE": (project.CHECKOUT / "LICENSE").read_bytes(),
    }
    if Path(project.LMDB_LICENCE_FILE) in metadata.license_files:
        files[f"licenses/{project.LMDB_LICENCE_FILE}"] = licence().encode()
    return files


def write_metadata(target: Target | None, folder: Path) -> Path:
    """Write the .dist-info folder that the wheel will have, and return it."""
    dist_info = folder / f"{project.stem()}.dist-info"
    for name, content in _dist_info(target).items():
        (dist_info / name).parent.mkdir(parents=True, exist_ok=True)
        (dist_info / name).write_bytes(content)
    return dist_info


def write_wheel(target: Target | None, files: dict[str, bytes], folder: Path) -> Path:
    described = {f"{project.stem()}.dist-info/{name}": data for name, data in _dist_info(target).items()}
    path = folder / wheel_name(target)
    with WheelFile(path, "w") as wheel:
        for name, content in (files | described).items():
            wheel.writestr(name, content)
    return path
