// The histogram of all test scores, the threshold slider below it, and the rates.

const MAX_BIN_COUNT = 60;
const TAIL_FRACTION = 0.002; // Of the scores at each end, which are counted in the outermost bins.
const scoreAxis = computeScoreAxis();

/** Returns a range that includes the initial threshold and the score of every sample in the picker. */
function computeScoreAxis() {
  const sorted = Float64Array.from(data.scores).sort();
  const tailCount = Math.floor(TAIL_FRACTION * sorted.length);
  const values = [sorted[tailCount], sorted.at(-1 - tailCount), data.threshold, ...data.samples.map(({ score }) => score)];
  const padding = 0.02 * (Math.max(...values) - Math.min(...values)) || 1;
  return { minimum: Math.min(...values) - padding, maximum: Math.max(...values) + padding };
}

/** Returns the fraction of the seen or of the unseen test samples that falls in each bin. */
function computeHistogram(isSeen) {
  const binCount = Math.min(MAX_BIN_COUNT, Math.ceil(2 * Math.sqrt(data.scores.length)));
  const scores = data.scores.filter((_, index) => (data.isSeen[index] === 1) === isSeen);
  const fractions = new Array(binCount).fill(0);
  for (const score of scores) {
    const bin = Math.floor((binCount * (score - scoreAxis.minimum)) / (scoreAxis.maximum - scoreAxis.minimum));
    fractions[Math.min(Math.max(bin, 0), binCount - 1)] += 1 / scores.length;
  }
  return fractions;
}

function showHistogram(onChange) {
  const histograms = { seen: computeHistogram(true), unseen: computeHistogram(false) };
  const maxFraction = Math.max(...histograms.seen, ...histograms.unseen);
  for (const [group, fractions] of Object.entries(histograms)) {
    const bins = fractions.map((fraction) => createElement("span", { style: `height: ${formatPosition(fraction, 0, maxFraction)}` }));
    getElement(`${group}-bins`).append(...bins);
  }
  setText("histogram-note", `over the scores of all ${data.scores.length.toLocaleString("en")} test samples`);
  setText("axis-min", scoreAxis.minimum.toFixed(2));
  setText("axis-max", scoreAxis.maximum.toFixed(2));

  const slider = Object.assign(getElement("threshold"), { min: scoreAxis.minimum, max: scoreAxis.maximum });
  slider.oninput = () => onChange(slider.valueAsNumber);
  getElement("reset").onclick = () => onChange(data.threshold);
  const histogram = getElement("histogram");
  histogram.onpointerdown = (event) => histogram.setPointerCapture(event.pointerId);
  const moveToPointer = (event) => {
    const { left, width } = histogram.getBoundingClientRect();
    onChange(scoreAxis.minimum + ((event.clientX - left) / width) * (scoreAxis.maximum - scoreAxis.minimum));
  };
  histogram.onclick = moveToPointer;
  histogram.onpointermove = (event) => histogram.hasPointerCapture(event.pointerId) && moveToPointer(event);
}

function showThreshold() {
  const { threshold } = state;
  const slider = getElement("threshold");
  slider.value = threshold;
  slider.setAttribute("aria-valuetext", threshold.toFixed(3));
  setText("threshold-value", threshold.toFixed(3));
  getElement("reset").disabled = threshold === data.threshold;
  getElement("rejected-region").style.left = formatPosition(threshold, scoreAxis.minimum, scoreAxis.maximum);
  const { seen, unseen } = countDecisions(threshold);
  showRate("seen-accepted", seen, "seen samples accepted");
  showRate("unseen-rejected", unseen, "unseen samples rejected");
}

function showRate(id, { correct, total }, description) {
  setText(id, total ? formatPercent(correct / total) : "–");
  setText(`${id}-note`, total ? `of ${total.toLocaleString("en")} ${description}` : "The test set has no unseen class.");
}

function showSampleMarker() {
  const marker = getElement("sample-marker");
  marker.style.left = formatPosition(state.sample.score, scoreAxis.minimum, scoreAxis.maximum);
  marker.classList.toggle("is-right", state.sample.score > (scoreAxis.minimum + scoreAxis.maximum) / 2);
}
