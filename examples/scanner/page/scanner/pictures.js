// Turns whatever a caller has into a bitmap for the worker.

import { ScannerError } from "./errors.js";

const MAX_PHOTO_SIDE = 1280; // No search uses more of a photo than this long side.

/** Return a size that is shrunk, if need be, to a long side of `maxSide`. */
export function fitted(size, maxSide) {
  const scale = Math.min(maxSide / Math.max(...size), 1);
  return size.map((length) => Math.round(length * scale) || 1);
}

/** Return a picture's `bitmap`, and its full `size`. A file is reduced to `maxSide` as it is decoded. */
export async function readPicture(picture, maxSide = MAX_PHOTO_SIDE) {
  const size = picture instanceof Blob ? await sizeOfFile(picture) : null;
  const [resizeWidth, resizeHeight] = size && Math.max(...size) > maxSide ? fitted(size, maxSide) : [];
  try {
    const bitmap = await createImageBitmap(picture, { resizeWidth, resizeHeight, resizeQuality: "high" });
    return { bitmap, size: size ?? [bitmap.width, bitmap.height], maxSide };
  } catch (error) {
    throw new ScannerError("picture", error);
  }
}

/** Return a file's upright size without decoding it, or null where an image element cannot load it. */
async function sizeOfFile(file) {
  if (!globalThis.Image) return null; // The caller is a worker.
  const image = Object.assign(new Image(), { src: URL.createObjectURL(file) });
  await new Promise((resolve) => (image.onload = image.onerror = resolve));
  URL.revokeObjectURL(image.src);
  return image.naturalWidth ? [image.naturalWidth, image.naturalHeight] : null;
}
