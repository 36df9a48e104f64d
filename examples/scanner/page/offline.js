// Registers service-worker.js, which keeps the site on the device, and reloads once a new version has arrived.

const workers = navigator.serviceWorker; // This exists only in a secure context.

if (workers?.controller) workers.addEventListener("controllerchange", () => location.reload());

/** Return whether the site now opens with no network. A private window or a full disk can prevent that. */
export async function keepOffline() {
  if (!workers) return false;
  try {
    const registration = await workers.register("service-worker.js");
    if (workers.controller) await registration.update();
  } catch {
    return Boolean(workers.controller); // With no network, the cached version stays.
  }
  await workers.ready;
  return true;
}
