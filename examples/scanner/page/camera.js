// Opens the camera, or says in plain words why it cannot.

const REASONS = {
  NotAllowedError: "The camera was refused. Allow it in the browser's settings for this site, or choose a photo.",
  NotFoundError: "No camera was found. Choose a photo instead.",
  NotReadableError: "The camera is in use by another app. Close that, or choose a photo.",
};

/** Return the stream of the rear camera, or else of any camera. */
export async function openCamera() {
  if (!navigator.mediaDevices) throw new Error("The camera needs an https address. Choose a photo instead.");
  try {
    return await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment", width: 640 } });
  } catch (error) {
    throw new Error(REASONS[error.name] ?? "The camera cannot be opened. Choose a photo instead.", { cause: error });
  }
}

export function closeCamera(stream) {
  for (const track of stream?.getTracks() ?? []) track.stop();
}

/** Wait until the video shows a new frame. A hidden page gets none, and so does no work. */
export function nextFrame(video) {
  return new Promise((resolve) => {
    if (video.requestVideoFrameCallback) video.requestVideoFrameCallback(resolve);
    else requestAnimationFrame(resolve);
  });
}
