// The premise, the sample picker, and the selected sample's counterfactuals, distances and verdict.

const GROUP_TITLES = { seen: "Seen classes", unseen: "Unseen classes", borderline: "Borderline", errors: "Errors" };
const MAX_LISTED_CLASSES = 10;
const MAX_SHORT_NAME_LENGTH = 5; // A longer class name goes beside its thumbnail instead of below it.
const MAX_LARGE_THUMBNAIL_COUNT = 24;
const sampleButtons = [];

function formatClassList(names, group) {
  const createChip = (text) => createElement("span", { className: `chip ${group}` }, text);
  if (names.length <= MAX_LISTED_CLASSES) return names.flatMap((name) => [createChip(name), " "]);
  return [`${names.length} classes, such as `, ...formatClassList(names.slice(0, 2), group)];
}

function showIntroduction() {
  const premise = getElement("premise");
  premise.append("This model was trained on ", ...formatClassList(data.seenClasses, "seen"));
  if (data.unseenClasses.length) {
    premise.append(data.isZeroShot ? "and has only a description of " : "and never saw ");
    premise.append(...formatClassList(data.unseenClasses, "unseen"));
  }
  setText(
    "gate-rule",
    data.isZeroShot
      ? "A description is enough to generate the counterfactual of an unseen class. The gate compares the seen " +
          "classes' counterfactuals with the unseen ones, and a score above the threshold means unseen."
      : "A seen sample is close to the counterfactual of its own class. If even the nearest counterfactual is " +
          "farther than the threshold, no known class explains the sample, and the gate rejects it.",
  );
  const retrievalNote =
    " This model's counterfactuals are feature vectors, so each is represented by the nearest real image. The " +
    "distance is to the vector, not to that image.";
  setText(
    "distance-space",
    `Distances are measured in ${data.distanceSpace}.${data.isRetrieved && data.hasCounterfactuals ? retrievalNote : ""}`,
  );
  setText("selection-rule", data.selectionRule);
  setText("credit", data.credit);

  const hasDistances = data.samples[0].targets.length > 0;
  getElement("swap").hidden = getElement("measure").hidden = !hasDistances;
  getElement("swap-images").hidden = !data.hasImages;
  getElement("counterfactual").hidden = !data.hasCounterfactuals;
  getElement("image-notice").hidden = data.hasCounterfactuals;
  const targetNames = data.isZeroShot ? [...data.seenClasses, ...data.unseenClasses] : data.seenClasses;
  const hasLongNames = targetNames.some((name) => name.length > MAX_SHORT_NAME_LENGTH);
  getElement("target-class").classList.toggle("has-long-names", hasLongNames);
  getElement("picker-note").hidden = data.hasImages;
  document.body.classList.toggle("few-samples", data.samples.length <= MAX_LARGE_THUMBNAIL_COUNT);
  document.body.classList.toggle("scores-only", !hasDistances);
  document.body.classList.toggle("without-images", !data.hasImages);
}

function showSamplePicker(onSelect) {
  for (const [group, title] of Object.entries(GROUP_TITLES)) {
    const grid = createElement("div", { className: "sample-grid" });
    for (const sample of data.samples.filter((sample) => sample.group === group)) {
      const button = createElement(
        "button",
        { className: `sample ${getGroupName(sample)}`, onclick: () => onSelect(sample) },
        sample.image === null ? sample.score.toFixed(2) : createImage(sample.image),
        createElement("span", { className: "badge rejected" }, "?"),
        createElement("span", { className: "badge wrong" }, "✗"),
      );
      button.dataset.id = sample.id;
      sampleButtons.push(button);
      grid.append(button);
    }
    if (grid.children.length) getElement("samples").append(createElement("h3", {}, title), grid);
  }
}

/** Rebuilds the class buttons and the distance bars. Call it when the sample changes. */
function showSample(onSelectTarget) {
  const { sample } = state;
  markSelected(sampleButtons, data.samples.indexOf(sample));
  if (sample.image !== null) getElement("source").src = data.images[sample.image];
  getElement("target-class").replaceChildren(
    ...sample.targets.map((target) =>
      createElement(
        "button",
        { className: getGroupName(target), title: target.name, onclick: () => onSelectTarget(target) },
        target.image === null ? "" : createImage(target.image),
        createElement("span", {}, target.name),
      ),
    ),
  );
  getElement("distances").replaceChildren(
    ...sample.targets.map((target) =>
      createElement(
        "div",
        { className: "distance", onclick: () => onSelectTarget(target) },
        createElement("span", { className: "name", title: target.name }, target.name),
        createElement("span", { className: "track" }, createElement("span", { className: "bar" })),
        createElement("span", { className: "value" }, target.distance.toFixed(2)),
      ),
    ),
  );
}

function showTarget() {
  const { sample, target } = state;
  if (target === null) return;
  const index = sample.targets.indexOf(target);
  markSelected([...getElement("target-class").children], index);
  [...getElement("distances").children].forEach((row, rowIndex) => row.classList.toggle("selected", rowIndex === index));
  const name = target.name + (target.isSeen ? "" : " (unseen)");
  let caption = data.isRetrieved ? `Real image retrieved for ${name}` : `Counterfactual: ${name}`;
  if (target.retrievedClass !== undefined && target.retrievedClass !== target.name) {
    caption += `; its class is ${target.retrievedClass}`;
  }
  if (target.image !== null) Object.assign(getElement("counterfactual"), { src: data.images[target.image], alt: caption });
  setText("counterfactual-caption", target.image === null ? `No image for ${name}` : caption);
  setText(
    "image-notice",
    `As ${name}, this sample's counterfactual is at distance ${target.distance.toFixed(2)} from it. ` +
      (data.hasImages ? "Retrieved images are not included." : "This page was exported without images."),
  );
}

function describeReason(sample, threshold) {
  if (sample.isOutlier) return "The outlier test rejects this sample: it is too far from every class to be given a label.";
  const decimals = [2, 3, 4, 5, 6].find((count) => sample.score.toFixed(count) !== threshold.toFixed(count)) ?? 2;
  const score = sample.score.toFixed(decimals);
  const comparison = `${sample.score > threshold ? "beyond" : "within"} the threshold of ${threshold.toFixed(decimals)}.`;
  const [nearest] = sortByDistance(sample.targets.filter((target) => target.isSeen));
  if (nearest === undefined || Math.abs(nearest.distance - sample.score) > 1e-3) {
    return `The gate scores it ${score}, ${comparison}`;
  }
  return data.isZeroShot
    ? `The nearest seen counterfactual (${nearest.name}) is ${score} times as far as the nearest unseen one, ${comparison}`
    : `The nearest counterfactual (${nearest.name}) is at distance ${score}, ${comparison}`;
}

/** Updates everything about the selected sample that depends on the threshold. */
function showVerdict() {
  const { sample, threshold } = state;
  const { isRejected, verdict, label, error } = predictSample(sample, threshold);
  getElement("verdict").className = verdict;
  let headline = `Seen: the model calls this ${label}.`;
  if (isRejected) headline = label === null ? "Unseen: none of the known classes." : `Unseen: the model calls this ${label}.`;
  setText("headline", headline);
  setText("reason", describeReason(sample, threshold));
  const outcome = createElement("b", { className: error ? "error" : "" }, error ? `✗ ${error}.` : "✓ Correct.");
  getElement("ground-truth").replaceChildren(
    outcome,
    ` True class: ${sample.trueClass} (${getGroupName(sample)} in training).`,
    sample.isOutlier ? "" : ` Without the gate, the classifier answers ${sample.acceptedLabel}.`,
  );
  showDistances(verdict);
}

function showDistances(verdict) {
  const { sample, threshold } = state;
  const ranked = sortByDistance(sample.targets);
  if (!ranked.length) return;
  const axisMaximum = 1.05 * Math.max(ranked.at(-1).distance, data.hasDistanceThreshold ? threshold : 0);
  const nearestTargets = [ranked.find((target) => target.isSeen), ranked.find((target) => !target.isSeen)];
  const container = getElement("distances");
  container.classList.toggle("has-threshold", data.hasDistanceThreshold);
  container.style.setProperty("--threshold", formatPosition(threshold, 0, axisMaximum));
  sample.targets.forEach((target, index) => {
    const bar = container.children[index].querySelector(".bar");
    const group = data.isZeroShot ? getGroupName(target) : verdict;
    bar.className = nearestTargets.includes(target) ? `bar ${group}` : "bar";
    bar.style.width = formatPosition(target.distance, 0, axisMaximum);
  });
  const nearestNote = data.isZeroShot ? "Colored: nearest seen and unseen." : "Colored: nearest.";
  setText("distance-note", nearestNote + (data.hasDistanceThreshold ? " Dashed: threshold." : ""));
}

/** Updates the badges of every sample in the picker. */
function showSampleVerdicts() {
  data.samples.forEach((sample, index) => {
    const { verdict, error } = predictSample(sample, state.threshold);
    const button = sampleButtons[index];
    button.dataset.verdict = verdict;
    button.classList.toggle("is-wrong", error !== null);
    button.title = `True class ${sample.trueClass}, called ${verdict}. ${error ?? "Correct"}.`;
    button.setAttribute("aria-label", button.title);
  });
}
