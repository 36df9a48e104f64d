// Opens a camera, or says in plain words why it cannot.

const REASONS = {
  NotAllowedError: "The camera was refused. Allow it in the browser's settings for this site, or choose a photo.",
  NotFoundError: "No camera was found. Choose a photo instead.",
  NotReadableError: "The camera is in use by another app. Close that, or choose a photo.",
};

/** Return the stream of the camera with this id. Without one, it is the rear camera, or else any. */
export async function openCamera(id) {
  if (!navigator.mediaDevices) throw new Error("The camera needs an https address. Choose a photo instead.");
  const which = id ? { deviceId: { exact: id } } : { facingMode: "environment" };
  try {
    return await navigator.mediaDevices.getUserMedia({ video: { ...which, width: 640 } });
  } catch (error) {
    throw new Error(REASONS[error.name] ?? "The camera cannot be opened. Choose a photo instead.", { cause: error });
  }
}

/** Return the id of the camera to switch to from this stream's, if there is another. */
export async function otherCamera(stream) {
  const { deviceId, facingMode } = stream.getVideoTracks()[0].getSettings();
  const cameras = (await navigator.mediaDevices.enumerateDevices()).filter(({ kind }) => kind === "videoinput");
  if (cameras.length < 2) return undefined;
  // A phone lists each of its rear lenses, so the next in the list may face the same way.
  const facesAway = (camera) => facingMode && camera.getCapabilities?.().facingMode?.some((way) => way !== facingMode);
  const next = (cameras.findIndex((camera) => camera.deviceId === deviceId) + 1) % cameras.length;
  return (cameras.find(facesAway) ?? cameras[next]).deviceId;
}

export function closeCamera(stream) {
  for (const track of stream?.getTracks() ?? []) track.stop();
}

/** Wait until the video shows a new frame. */
export function nextFrame(video) {
  return new Promise((resolve) => {
    if (video.requestVideoFrameCallback) video.requestVideoFrameCallback(resolve);
    else requestAnimationFrame(resolve);
  });
}
