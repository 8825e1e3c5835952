// Streamlit adds a history entry for every change of the path or the query, and one action can cause several: a page
// change clears the query, which the server then restores. Only the first change after a user input adds an entry.
export default function ({ data }) {
  if (window.isHistoryCoalesced) return;
  window.isHistoryCoalesced = true;

  const url = new URL(location.href);
  for (const [name, value] of data.parameters) {
    url.searchParams.delete(name);
    url.searchParams.append(name, value);
  }
  history.replaceState(history.state, "", url);

  let hasNewInput = false;
  for (const type of ["pointerdown", "pointerup", "click", "keydown", "change", "drop"]) {
    window.addEventListener(type, () => (hasNewInput = true), true);
  }
  window.addEventListener("popstate", () => (hasNewInput = false));
  const pushState = history.pushState.bind(history);
  history.pushState = (...parameters) => {
    if (hasNewInput) pushState(...parameters);
    else history.replaceState(...parameters);
    hasNewInput = false;
  };
}
