// The precomputed data, the state of the page, and the gate's decision.

const data = JSON.parse(document.getElementById("demo-data").textContent);
const outlierIndices = new Set(data.outlierIndices);
const state = { sample: null, target: null, threshold: data.threshold };

/** Returns the gate's verdict and the label of `sample` at `threshold`, and how they compare with its true class. */
function predictSample(sample, threshold) {
  const isRejected = sample.isOutlier || sample.score > threshold;
  const label = isRejected ? sample.rejectedLabel : sample.acceptedLabel;
  const expectedLabel = sample.isSeen || data.isZeroShot ? sample.trueClass : null;
  let error = label === expectedLabel ? null : "Wrongly named";
  if (isRejected === sample.isSeen) error = isRejected ? "Wrongly rejected" : "Wrongly accepted";
  return { isRejected, verdict: isRejected ? "unseen" : "seen", label, error };
}

/** Counts all test samples, and those that the gate decides correctly at `threshold`, by their true group. */
function countDecisions(threshold) {
  const counts = { seen: { total: 0, correct: 0 }, unseen: { total: 0, correct: 0 } };
  data.scores.forEach((score, index) => {
    const isSeen = data.isSeen[index] === 1;
    const count = isSeen ? counts.seen : counts.unseen;
    count.total += 1;
    if ((score > threshold || outlierIndices.has(index)) !== isSeen) count.correct += 1;
  });
  return counts;
}

function sortByDistance(targets) {
  return [...targets].sort((first, second) => first.distance - second.distance);
}

/** A seen sample opens on its farthest class, which changes it most, and an unseen one on its nearest class. */
function findDefaultTarget(sample) {
  return sortByDistance(sample.targets).at(sample.isSeen ? -1 : 0) ?? null;
}
