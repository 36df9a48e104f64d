"""Point the camera at an object, to see what it is or to teach it. See ../README.md."""

import asyncio
import io
import os
from collections.abc import Callable
from pathlib import Path

import flet as ft
import flet_camera as fc
import numpy as np
from PIL import Image, ImageOps

from attnindex import Error, Index

SHIPPED = Path(__file__).parent  # This folder holds the app's own files, which are read-only.


def open_index(folder: Path) -> Index:
    """Open the device's index: a copy of the shipped catalogue, with its patches and what was taught."""
    path = folder / "objects.attn"
    if not path.exists():
        with Index.open(SHIPPED / "catalogue.attn", readonly=True) as catalogue:
            catalogue.backup(path)
    index = Index.open(path)
    for patch in sorted(SHIPPED.glob("*.patch")):  # A patch that was applied before changes nothing.
        index.merge(patch)
    return index


def as_frame(picture: bytes, mirrored: bool) -> np.ndarray:
    """Decode a picture from Flet's camera to an RGB array, which other camera APIs give directly."""
    frame = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(picture))).convert("RGB"))
    return frame[:, ::-1] if mirrored else frame


def recognise(index: Index, frame: np.ndarray) -> str:
    answer = index.identify(frame, group_by="name")
    names = [str(hit.metadata.get("name") or Path(hit.key).stem) for hit in answer.candidates]
    if answer.hit:
        return names[0] if answer.status == "sure" else f"Probably {names[0]}"
    return f"One of {', '.join(names)}" if answer.status == "ambiguous" else "Not in the catalogue"


def teach(index: Index, frame: np.ndarray, name: str) -> str:
    """Store a view of an object. Each view is an image of its own, so more can be taught under one name."""
    if not name.strip():
        return "Type its name first"
    index.add(frame, metadata={"name": name.strip()})
    return f"Learnt {name.strip()}"


async def main(page: ft.Page) -> None:
    index = await asyncio.to_thread(open_index, Path(os.environ["FLET_APP_STORAGE_DATA"]))
    page.on_close = lambda _: index.close()
    camera, answer = fc.Camera(expand=True), ft.Text(f"{len(index)} objects known", size=24)
    name = ft.TextField(label="Name of a new object")

    async def with_frame(work: Callable[[np.ndarray], str]) -> None:
        picture = await camera.take_picture()
        try:  # Kernels release the GIL, so the preview stays smooth while a thread searches.
            answer.value = await asyncio.to_thread(lambda: work(as_frame(picture, mirrored)))
        except Error as error:  # The disk may be full, for example.
            answer.value = str(error)
        page.update()

    async def on_recognise(_: ft.Event) -> None:
        await with_frame(lambda frame: recognise(index, frame))

    async def on_teach(_: ft.Event) -> None:
        await with_frame(lambda frame: teach(index, frame, name.value))

    actions = [
        ft.FilledButton("What is this?", on_click=on_recognise),
        ft.Button("Teach this object", on_click=on_teach),
    ]
    buttons = ft.Row(actions, disabled=True)
    page.add(ft.SafeArea(ft.Column([answer, name, buttons, camera]), expand=True))
    cameras = await camera.get_available_cameras()
    if cameras:
        back = [each for each in cameras if each.lens_direction == fc.CameraLensDirection.BACK]
        mirrored = page.web and not back  # In a browser, Flet mirrors the pictures of any other camera.
        await camera.initialize((back or cameras)[0], fc.ResolutionPreset.HIGH, enable_audio=False)
        buttons.disabled = False
    else:
        answer.value = "No camera was found"
    page.update()


if __name__ == "__main__":
    ft.run(main)
