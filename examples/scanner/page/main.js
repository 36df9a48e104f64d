// The page: it shows either the camera or a chosen photo, and what the scanner finds there.

import { closeCamera, nextFrame, openCamera, otherCamera } from "./camera.js";
import { hasCards, isEnlarged, replaceCards, updateCards } from "./cards.js";
import { byId } from "./dom.js";
import { keepOffline, onUpdate } from "./offline.js";
import { hidePicture, showOutlines, showPicture } from "./outlines.js";
import { readPicture } from "./scanner/pictures.js";
import { openScanner, ScannerError } from "./scanner/scanner.js";
import { POSSIBLE, searchFrame, searchPhoto } from "./sightings.js";

const [video, photo, file, progress] = ["camera", "photo", "file", "progress"].map(byId);

let showing = new AbortController(); // This is aborted when the camera or photo gives way to the next.
let resume = null; // While the camera is in use, this starts it again after the page was hidden.
let broken = false; // This is set once the scanner itself has failed, and only a reload can help.

const loading = openScanner({ onProgress });
loading.then(() => say(""), fail).finally(async () => {
  progress.hidden = true;
  // This waits for the download, so that the files come from the browser's cache and not a second time.
  byId("offline").hidden = !(await keepOffline({ install: !broken })) || broken;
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
  byId("retry").hidden = false;
}

/** Take the camera or the photo away. The cards stay. */
function stop() {
  showing.abort();
  closeCamera(video.srcObject);
  video.srcObject = resume = null;
  hidePicture();
  if (progress.hidden || broken) say("");
  byId("use-camera").hidden = false;
  byId("switch").hidden = true;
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

const useCamera = (id) => show((signal) => followCamera(id, signal));

async function followCamera(id, signal) {
  byId("use-camera").hidden = true;
  resume = () => useCamera(id);
  if (document.hidden) return;
  const stream = await openCamera(id);
  if (signal.aborted) return closeCamera(stream);
  stream.getVideoTracks()[0].onended = () => show(() => Promise.reject(new Error("The camera has stopped.")));
  [video.srcObject, video.hidden, photo.hidden] = [stream, false, true];
  // A pause while the video starts aborts `play`, and `onpause` then starts it again.
  const playing = video.play().catch((error) => error.name === "AbortError" || Promise.reject(error));
  const [other] = await Promise.all([otherCamera(stream), playing]);
  signal.throwIfAborted();
  Object.assign(byId("switch"), { hidden: !other, onclick: () => useCamera(other) });
  const scanner = await loading;
  await scanner.reset();
  while (!signal.aborted) {
    const newer = nextFrame(video);
    // While the cards cover the picture, the visitor is reading and not aiming.
    const sightings = isEnlarged() ? [] : await searchFrame(scanner, video);
    signal.throwIfAborted();
    showOutlines(sightings);
    if (!isEnlarged()) updateCards(sightings);
    say(sightings.length || hasCards() ? "" : "Point the camera at an object.");
    await newer;
  }
}

async function answerPhoto(chosen, signal) {
  replaceCards([]);
  const { bitmap } = await readPicture(chosen);
  signal.throwIfAborted();
  Object.assign(photo, { width: bitmap.width, height: bitmap.height, hidden: false });
  photo.getContext("2d").drawImage(bitmap, 0, 0);
  video.hidden = true;
  showPicture(bitmap.width, bitmap.height);
  const scanner = await loading;
  signal.throwIfAborted();
  say("Searching…");
  const sightings = await searchPhoto(scanner, bitmap).finally(() => bitmap.close());
  signal.throwIfAborted();
  showOutlines(sightings);
  replaceCards(sightings);
  if (!sightings.length) say("Nothing from the catalogue was recognised in this photo.");
  else say(sightings[0].certainty === POSSIBLE ? "It may be one of these. A closer photo could tell." : "");
}

// A stream has a size once it starts, and another whenever the phone is turned.
video.onresize = () => video.srcObject && video.videoWidth && showPicture(video.videoWidth, video.videoHeight);
// A phone pauses the video for a call or another app, and Safari may leave it so.
video.onpause = () => video.srcObject && video.play().catch(() => resume?.());
// This turns the camera off in a hidden page, and on again when the visitor is back.
document.onvisibilitychange = () => resume?.();
byId("use-camera").onclick = () => useCamera();
byId("choose").onclick = () => file.click();
byId("retry").onclick = byId("update").onclick = () => location.reload();
onUpdate(() => (byId("update").hidden = false));
file.onchange = () => {
  const [chosen] = file.files;
  file.value = ""; // Otherwise choosing the same photo again would go unnoticed.
  if (chosen) show((signal) => answerPhoto(chosen, signal));
};

useCamera();
