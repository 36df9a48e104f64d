// Has service-worker.js keep the site on the device, and moves to a new version once that has arrived.

const workers = navigator.serviceWorker; // Only a secure address has it.

if (workers?.controller) workers.addEventListener("controllerchange", () => location.reload());

/** Return whether the site now opens with no network. A private window or a full disk can prevent that. */
export async function keepOffline() {
  if (!workers) return false;
  try {
    const registration = await workers.register("service-worker.js");
    if (workers.controller) await registration.update();
  } catch {
    return Boolean(workers.controller); // With no network, the version that is here stays.
  }
  await workers.ready;
  return true;
}
