// Registers service-worker.js, which keeps the site on the device and fetches its updates.

const workers = navigator.serviceWorker; // This exists only in a secure context.

/** Call `listener` once a reload would show a newer version. */
export function onUpdate(listener) {
  if (workers?.controller) workers.addEventListener("controllerchange", listener);
}

/**
 * Return whether the site now opens with no network. A private window or a full disk can prevent that.
 * Call it once the page needs no more files, since it lets an update take their place.
 * Without `install`, it only updates a site that is kept already.
 */
export async function keepOffline({ install }) {
  if (!workers || !(install || workers.controller)) return false;
  try {
    const registration = await workers.register("service-worker.js");
    const takeOver = () => (registration.installing ?? registration.waiting)?.postMessage("take over");
    registration.onupdatefound = takeOver;
    takeOver();
    if (workers.controller) registration.update().catch(() => {}); // With no network, the kept version stays.
    await workers.ready;
    return true;
  } catch {
    return false;
  }
}
