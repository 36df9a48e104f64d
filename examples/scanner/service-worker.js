// Keeps the whole site on the device, so that it opens at once and with no network.
//
// build.py writes FILES above this: each file's path and hash. So any change to the site changes this script,
// which is how a browser learns of it. Files are cached under their hashes, and an update fetches only those
// that changed. It takes over once it has them all and the page says so, so that two versions never mix.

const PAGE = "index.html";
const ROOT = new URL("./", location).href;
const CACHE = `attnindex scanner at ${ROOT}`; // One host can serve several scanners.
const MAX_HOST_WAIT_MS = 500; // A visit waits no longer than this to learn whether the site is still there.

const cacheKey = (path) => `${ROOT}${path}?${encodeURIComponent(FILES[path])}`;

async function store(cache, path) {
  if (await cache.match(cacheKey(path))) return;
  // The integrity check rejects a file of another version. The page is exempt, since some hosts inject HTML.
  const integrity = path === PAGE ? "" : FILES[path];
  const response = await fetch(ROOT + path, { cache: "no-cache", integrity });
  if (!response.ok) throw new Error(`${path}: ${response.status} ${response.statusText}`);
  // A browser refuses a redirected response as a page, so the body is copied into a new response.
  await cache.put(cacheKey(path), new Response(response.body, response));
}

async function install() {
  const cache = await caches.open(CACHE);
  await Promise.all(Object.keys(FILES).map((path) => store(cache, path)));
}

async function dropOldFiles() {
  const cache = await caches.open(CACHE);
  const current = new Set(Object.keys(FILES).map(cacheKey));
  for (const request of await cache.keys()) {
    if (!current.has(request.url)) await cache.delete(request);
  }
}

async function answer(request, path) {
  return (await caches.match(cacheKey(path), { cacheName: CACHE })) ?? fetch(request);
}

/** If the host no longer has this script, stop standing in for whatever it has now, and free the storage. */
async function retireIfGone() {
  // With no network, a host that is down or a redirect to a login, the site is not known to be gone.
  const response = await fetch(location.href, { cache: "no-cache", redirect: "manual" }).catch(() => null);
  // Some hosts answer every unknown address with their own page.
  const isOtherPage = response?.ok && response.headers.get("Content-Type")?.startsWith("text/html");
  if (!isOtherPage && ![404, 410].includes(response?.status)) return;
  await Promise.all([registration.unregister(), caches.delete(CACHE)]);
}

async function answerVisit(event, path) {
  const checked = retireIfGone();
  event.waitUntil(checked);
  await Promise.race([checked, new Promise((resolve) => setTimeout(resolve, MAX_HOST_WAIT_MS))]);
  return answer(event.request, path);
}

addEventListener("install", (event) => event.waitUntil(install()));
addEventListener("message", () => skipWaiting());
addEventListener("activate", (event) => event.waitUntil(dropOldFiles().then(() => clients.claim())));
addEventListener("fetch", (event) => {
  const [address] = event.request.url.split(/[?#]/);
  const path = address.slice(ROOT.length) || PAGE;
  if (!address.startsWith(ROOT) || !Object.hasOwn(FILES, path)) return;
  event.respondWith(event.request.mode === "navigate" ? answerVisit(event, path) : answer(event.request, path));
});
