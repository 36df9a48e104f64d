// The page: it shows either the camera or a chosen photo, and what the scanner finds there.

import { closeCamera, nextFrame, openCamera } from "./camera.js";
import { hidePicture, showHits, showPicture } from "./hits.js";
import { keepOffline } from "./offline.js";
import { openScanner, ScannerError } from "./scanner/scanner.js";

const byId = (id) => document.getElementById(id);
const [video, photo, file, progress] = ["camera", "photo", "file", "progress"].map(byId);

let showing = new AbortController(); // This is aborted when the camera or photo gives way to the next.
let broken = false; // This is set once the scanner itself has failed, and only a reload can help.

const loading = openScanner({ onProgress });
loading.then(() => say(""), fail).finally(async () => {
  progress.hidden = true;
  // This waits for the download, so that the files come from the browser's cache and not a second time.
  byId("offline").hidden = broken || !(await keepOffline());
});

function onProgress(fraction) {
  progress.value = fraction;
  say(fraction < 1 ? `Loading the scanner… ${Math.floor(100 * fraction)}%` : "Starting the scanner…");
  if (fraction === 1) progress.removeAttribute("value"); // The bar is indeterminate while Python starts.
}

function say(status) {
  if (byId("status").textContent !== status) byId("status").textContent = status;
}

function complain(problem) {
  Object.assign(byId("problem"), { textContent: problem, hidden: !problem });
}

/** Show a failure of the scanner itself. */
function fail(error) {
  console.error(error, error.cause);
  broken = true;
  stop();
  complain(error.message);
  byId("use-camera").hidden = byId("choose").hidden = true;
  byId("reload").hidden = false;
}

function stop() {
  showing.abort();
  closeCamera(video.srcObject);
  video.srcObject = null;
  hidePicture();
  if (progress.hidden || broken) say("");
  byId("use-camera").hidden = false;
}

/** Stop what is being shown, and run `task`, which must end once its signal is aborted. */
async function show(task) {
  stop();
  complain("");
  const { signal } = (showing = new AbortController());
  try {
    await task(signal);
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof ScannerError && error.code !== "picture") return fail(error);
    stop();
    complain(error.message);
  }
}

async function followCamera(signal) {
  byId("use-camera").hidden = true;
  const stream = await openCamera();
  if (signal.aborted) return closeCamera(stream);
  stream.getVideoTracks()[0].onended = () => show(() => Promise.reject(new Error("The camera has stopped.")));
  [video.srcObject, video.hidden, photo.hidden] = [stream, false, true];
  await video.play();
  const scanner = await loading;
  await scanner.reset();
  while (!signal.aborted) {
    const newer = nextFrame(video);
    const hits = await scanner.track(video);
    signal.throwIfAborted();
    showHits(hits);
    say(hits.length ? "" : "Point the camera at an object.");
    await newer;
  }
}

async function searchPhoto(chosen, signal) {
  URL.revokeObjectURL(photo.src);
  // In Firefox, photo.decode() can resolve before a new source has loaded.
  await new Promise((resolve, reject) => {
    photo.onload = resolve;
    photo.onerror = (error) => reject(new ScannerError("picture", error));
    photo.src = URL.createObjectURL(chosen);
  });
  signal.throwIfAborted();
  [video.hidden, photo.hidden] = [true, false];
  showPicture(photo.naturalWidth, photo.naturalHeight);
  const scanner = await loading;
  signal.throwIfAborted();
  say("Searching…");
  const hits = await scanner.detect(photo);
  signal.throwIfAborted();
  showHits(hits);
  say(hits.length ? "" : "Nothing from the catalogue was found in this photo.");
}

// A stream has a size once it starts, and another whenever the phone is turned.
video.onresize = () => video.srcObject && video.videoWidth && showPicture(video.videoWidth, video.videoHeight);
byId("use-camera").onclick = () => show(followCamera);
byId("choose").onclick = () => file.click();
byId("reload").onclick = () => location.reload();
file.onchange = () => {
  const [chosen] = file.files;
  file.value = ""; // Otherwise choosing the same photo again would go unnoticed.
  if (chosen) show((signal) => searchPhoto(chosen, signal));
};

show(followCamera);
