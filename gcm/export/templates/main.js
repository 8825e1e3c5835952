// Connects the controls to the views, and keeps the state in the URL's fragment.

const ARROW_STEPS = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -1, ArrowDown: 1 };
const URL_DELAY_MILLISECONDS = 200; // Browsers limit how often a page may replace its URL.
let urlTimer;

function selectSample(sample, target = findDefaultTarget(sample)) {
  state.sample = sample;
  showSample(selectTarget);
  showSampleMarker();
  showVerdict();
  selectTarget(target);
}

function selectTarget(target) {
  state.target = target;
  showTarget();
  scheduleUrlUpdate();
}

function setThreshold(threshold) {
  state.threshold = Math.min(Math.max(threshold, scoreAxis.minimum), scoreAxis.maximum);
  showThreshold();
  showSampleVerdicts();
  showVerdict();
  scheduleUrlUpdate();
}

function scheduleUrlUpdate() {
  clearTimeout(urlTimer);
  urlTimer = setTimeout(() => {
    const parameters = new URLSearchParams({ sample: state.sample.id });
    if (state.target !== null) parameters.set("target", state.target.name);
    if (state.threshold !== data.threshold) parameters.set("threshold", state.threshold);
    history.replaceState(null, "", `#${parameters}`);
  }, URL_DELAY_MILLISECONDS);
}

/** Restores the state from the URL. A fragment that names no sample, such as a link's anchor, changes nothing. */
function loadUrlState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const sample = data.samples.find(({ id }) => id === parameters.get("sample"));
  if (sample === undefined && state.sample !== null) return;
  selectSample(sample ?? data.samples[0], sample?.targets.find(({ name }) => name === parameters.get("target")));
  const threshold = Number.parseFloat(parameters.get("threshold"));
  setThreshold(Number.isFinite(threshold) ? threshold : data.threshold);
}

/** An arrow key moves within the focused group of buttons. Elsewhere, left and right swap the class. */
function handleArrowKey(event) {
  const step = ARROW_STEPS[event.key];
  if (step === undefined || event.altKey || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  const group = event.target.closest("#samples, #target-class");
  if (group === null && (event.key === "ArrowUp" || event.key === "ArrowDown")) return;
  const buttons = [...(group ?? getElement("target-class")).querySelectorAll("button")];
  if (!buttons.length) return;
  event.preventDefault();
  const button = buttons.at((buttons.findIndex(({ tabIndex }) => tabIndex === 0) + step) % buttons.length);
  button.click();
  if (group !== null) button.focus();
}

function connectLessonButtons() {
  for (const button of document.querySelectorAll("[data-group]")) {
    const samples = data.samples.filter(({ group }) => group === button.dataset.group);
    button.hidden = !samples.length;
    button.onclick = () => {
      selectSample(samples[(samples.indexOf(state.sample) + 1) % samples.length]);
      scrollTo(0, 0);
    };
  }
}

showIntroduction();
showSamplePicker(selectSample);
showHistogram(setThreshold);
connectLessonButtons();
loadUrlState();
addEventListener("hashchange", loadUrlState);
document.addEventListener("keydown", handleArrowKey);
