// Uses the scanner's page in a frame, as a visitor would, and posts what it showed. test_scanner.py judges that.

const MAX_WAIT_MS = 120_000;
const PHOTOS = ["table.jpg", "tilted.jpg", "shop.attn", "stranger.jpg", "table.jpg"];

const frame = Object.assign(document.createElement("iframe"), { width: 390, height: 780, allow: "camera" });
const find = (selector) => frame.contentDocument.querySelector(selector);
const findAll = (selector) => [...frame.contentDocument.querySelectorAll(selector)];
const post = (path, body = "") => fetch(path, { method: "POST", body });
const fileNamed = async (name) => new File([await (await fetch(name)).blob()], name);

async function until(what, holds) {
  const deadline = Date.now() + MAX_WAIT_MS;
  while (!holds()) {
    if (Date.now() > deadline) throw new Error(`never ${what}; the page shows ${JSON.stringify(shown())}`);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
}

/** Return the page's messages, and each label's outline in fractions of the picture. */
function shown() {
  const { width, height } = find("#outlines").viewBox.baseVal ?? {};
  const corners = (polygon) => Array.from(polygon.points, ({ x, y }) => [x / width, y / height]);
  const labels = findAll("#labels span").map((label) => label.textContent);
  return {
    status: find("#status").textContent,
    problem: find("#problem").textContent,
    outlines: Object.fromEntries(findAll("polygon").map((polygon, at) => [labels[at], corners(polygon)])),
  };
}

async function load(query) {
  await new Promise((resolve) => Object.assign(frame, { onload: resolve, src: `shop/?${query}` }));
  find("#progress").style.visibility = "hidden"; // Without a GPU, its animation takes half of WebKit's time.
  await until("loaded", () => find("#progress").hidden);
}

async function choose(name) {
  const transfer = new DataTransfer();
  transfer.items.add(await fileNamed(name));
  find("#file").files = transfer.files;
  find("#file").dispatchEvent(new Event("change"));
  await until(`answered for ${name}`, () => find("polygon") || shown().problem || /^Nothing/.test(shown().status));
  return shown();
}

/** Give the page a canvas that shows a photo as its camera. */
async function film(name, objects) {
  const picture = await createImageBitmap(await fileNamed(name));
  const canvas = Object.assign(document.createElement("canvas"), { width: picture.width, height: picture.height });
  const timer = setInterval(() => canvas.getContext("2d").drawImage(picture, 0, 0), 100);
  const page = frame.contentWindow;
  // WebKitGTK stops calling this for a stream, even on a bare page. The page then waits for animation frames.
  if (!navigator.userAgent.includes("Firefox")) delete page.HTMLVideoElement.prototype.requestVideoFrameCallback;
  page.MediaDevices.prototype.getUserMedia = async () => canvas.captureStream();
  find("#use-camera").click();
  await until("tracked", () => findAll("polygon.sure").length === objects || shown().problem);
  clearInterval(timer);
  return shown();
}

async function tour() {
  document.body.append(frame);
  await load("online");
  const report = { photos: [] };
  for (const name of PHOTOS) report.photos.push(await choose(name));
  report.camera = await film("table.jpg", 3);

  await until("kept offline", () => !find("#offline").hidden);
  await post("cut");
  await load("offline");
  report.offline = await choose("tilted.jpg");
  frame.remove();
  await post("reconnect");

  const scanner = await (await import("./shop/scanner/scanner.js")).openScanner();
  const table = await fileNamed("table.png");
  return { ...report, query: await scanner.query(table, { k: 2 }), detect: await scanner.detect(table) };
}

await post("report", JSON.stringify(await tour().catch((error) => ({ error: `${error} ${error.cause ?? ""}` }))));
