"""Point the camera at an object, and see what the shipped index knows it as. See ../README.md."""

import asyncio
import io
from pathlib import Path

import flet as ft
import flet_camera as fc
import numpy as np
from PIL import Image, ImageOps

from attnindex import Index

CATALOGUE = Path(__file__).with_name("catalogue.attn")


def as_frame(picture: bytes, mirrored: bool) -> np.ndarray:
    """Flet's camera gives an encoded picture. Others give an RGB array like this one directly."""
    frame = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(picture))).convert("RGB"))
    return frame[:, ::-1] if mirrored else frame


def recognise(index: Index, frame: np.ndarray) -> str:
    hits = index.query(frame, k=1, verified=True)
    if not hits:
        return "Not in the catalogue"
    return hits[0].metadata.get("name") or Path(hits[0].key).stem


async def main(page: ft.Page) -> None:
    index = Index.open(CATALOGUE, readonly=True)  # Reading needs no lmdb.
    page.on_close = lambda _: index.close()
    camera, answer = fc.Camera(expand=True), ft.Text(f"{len(index)} objects known", size=24)

    async def look(_: ft.Event) -> None:
        picture = await camera.take_picture()
        # Kernels free the GIL, so in a thread the preview stays smooth.
        answer.value = await asyncio.to_thread(lambda: recognise(index, as_frame(picture, mirrored)))
        page.update()

    button = ft.FilledButton("What is this?", on_click=look, disabled=True)
    page.add(ft.SafeArea(ft.Column([answer, button, camera]), expand=True))
    cameras = await camera.get_available_cameras()
    if cameras:
        back = [each for each in cameras if each.lens_direction == fc.CameraLensDirection.BACK]
        mirrored = page.web and not back  # In a browser, Flet mirrors the pictures of any other camera.
        await camera.initialize((back or cameras)[0], fc.ResolutionPreset.HIGH, enable_audio=False)
        button.disabled = False
    else:
        answer.value = "No camera was found"
    page.update()


if __name__ == "__main__":
    ft.run(main)
