// A link reruns the app, so its target does not exist when it is clicked. This script outlives the page: it scrolls to
// the target once that has rendered, and after Back it scrolls to the link again.
const POLL_INTERVAL_MS = 100;
const TIMEOUT_MS = 60_000;

export default function ({ data }) {
  const isInstalled = window.figureLinkTargets !== undefined;
  window.figureLinkTargets = data.targets;
  if (isInstalled) return;

  let timer;
  let followedKey;
  const cancelScroll = () => clearInterval(timer);

  function scrollWhenRendered(key) {
    cancelScroll();
    const deadline = Date.now() + TIMEOUT_MS;
    timer = setInterval(() => {
      const element = document.querySelector(`.st-key-${key}`);
      const isIdle =
        document.querySelector('[data-test-script-state="notRunning"]') &&
        !document.querySelector('[data-testid="stSkeleton"], [data-stale="true"]');
      if (element && isIdle) element.scrollIntoView({ block: "center" });
      if ((element && isIdle) || Date.now() > deadline) cancelScroll();
    }, POLL_INTERVAL_MS);
  }

  for (const type of ["wheel", "pointerdown"]) window.addEventListener(type, cancelScroll, { passive: true });
  window.addEventListener("click", (event) => {
    const key = Object.keys(window.figureLinkTargets).find((key) => event.target.closest(`.st-key-${key} button`));
    if (key === undefined) return;
    followedKey = key;
    scrollWhenRendered(window.figureLinkTargets[key]);
  });
  window.addEventListener("popstate", () => followedKey && scrollWhenRendered(followedKey));
}
