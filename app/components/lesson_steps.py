"""The steps of the guided lesson. Each number is computed from a bundled model, and each sample is chosen by rule."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import cache
from components.text import format_probability
from components.z_editor import list_active_dimensions
from gcm.analysis.testset_index import TestSetIndex
from gcm.evaluation.borderline import compute_borderline_margin
from gcm.evaluation.comparison_text import join_phrases
from gcm.inference.explanation import Explanation
from session import resolve_model_key

DIGIT_MODEL = "mnist"
ENTANGLED_MODEL = "mnist-entangled"
PHOTO_MODEL = "cifar10"


@dataclass(frozen=True)
class Step:
    title: str
    sentence: str
    task: str  # The one thing to try.
    view: dict[str, str]  # The URL parameters.
    page_name: str = "explore"
    image: np.ndarray | None = None  # The sample that `sentence` describes, which stays if the user selects another.


@dataclass(frozen=True)
class Example:
    view: dict[str, str]
    true_class: str
    explanation: Explanation


def find_overconfident_index(test_set: TestSetIndex) -> int:
    """Returns the bundled unseen sample that the classifier is most confident of, among those clearly rejected."""
    scores = test_set.scores
    model = test_set.model
    indices = np.array(list(test_set.bundled_samples))
    min_score = model.threshold + compute_borderline_margin(scores, model.config.gate, model.threshold)
    indices = indices[~scores.is_seen[indices] & (scores.gate_scores[model.config.gate][indices] > min_score)]
    return int(indices[scores.gate_scores["softmax"][indices].argmin()])


def _load_test_set(model_name: str) -> TestSetIndex:
    return cache.load_test_set(resolve_model_key(model_name))


def _load_example(
    model_name: str, find_index: Callable[[TestSetIndex], int | None] = TestSetIndex.find_default_index
) -> Example:
    test_set = _load_test_set(model_name)
    index = find_index(test_set)
    assert index is not None  # Every bundled model has bundled samples.
    view = {"model": model_name, "sample": test_set.sample_ids[index]}
    return Example(view, test_set.get_true_class(index), cache.explain_sample(resolve_model_key(model_name), index))


def _build_classifier_step() -> Step:
    example = _load_example(DIGIT_MODEL, find_overconfident_index)
    label, probability = example.explanation.classifier_prediction
    return Step(
        "A classifier is confidently wrong",
        f"A classifier trained on {join_phrases(example.explanation.seen_classes)} has never seen the digit "
        f"{example.true_class}, yet it calls this one {label} with {format_probability(probability)} confidence.",
        "Click other unseen digits, and watch “Classifier alone”: it cannot answer “none of these”.",
        example.view | {"show": "Unseen"},
        image=example.explanation.image,
    )


def _build_counterfactual_step() -> Step:
    example = _load_example(DIGIT_MODEL)
    return Step(
        "Ask “what if?”",
        f"A counterfactual shows what this {example.true_class} would look like had it been another class, written "
        "by the same hand.",
        "Click each class after “Redraw it as”. What stays the same?",
        example.view | {"show": "Seen"},
        image=example.explanation.image,
    )


def _build_style_step() -> Step:
    example = _load_example(DIGIT_MODEL)
    return Step(
        "The style is z",
        f"What stays is the style z: {example.explanation.networks.gcm.z_size} numbers, of which "
        f"{len(list_active_dimensions(resolve_model_key(DIGIT_MODEL)))} have a visible effect, that the model infers "
        "from the image in a step called abduction.",
        "Move the sliders. Which one is the slant, and which one is the width?",
        example.view | {"show": "Seen", "panel": "z"},
    )


def _build_drawing_step() -> Step:
    example = _load_example(DIGIT_MODEL)
    return Step(
        "Your own handwriting",
        "The model can abduct your style too, and then write digits that you have not drawn.",
        f"Draw one of {join_phrases(example.explanation.seen_classes)} in the empty box, and see it redrawn.",
        example.view | {"source": "draw"},
    )


def _build_gate_step() -> Step:
    example = _load_example(DIGIT_MODEL, find_overconfident_index)
    explanation = example.explanation
    return Step(
        "No counterfactual fits",
        f"The nearest counterfactual of this {example.true_class} is at distance {explanation.score:.2f}, beyond the "
        f"threshold of {explanation.threshold:.2f}, so the gate answers what the classifier could not: unseen.",
        "Click a digit with a blue border. How many bars end left of the threshold?",
        example.view,
        image=explanation.image,
    )


def _build_heatmap_step() -> Step:
    example = _load_example(DIGIT_MODEL, find_overconfident_index)
    return Step(
        "Where the difference is",
        f"The heatmap marks the regions that keep this {example.true_class} away from its nearest counterfactual, "
        f"the {example.explanation.nearest_class}.",
        "Look at the masked images below. What does the gate answer without the marked stroke?",
        example.view | {"show": "Unseen", "explains": "gate"},
        "heatmaps",
        example.explanation.image,
    )


def _build_threshold_step() -> Step:
    metrics = _load_test_set(DIGIT_MODEL).report["metrics"]
    return Step(
        "The threshold is a trade-off",
        f"At its threshold, the gate accepts {metrics['seen_accepted']:.1%} of the seen test digits and rejects "
        f"{metrics['unseen_rejected']:.1%} of the unseen ones.",
        "Drag the threshold both ways. Which error grows with each move?",
        {"model": DIGIT_MODEL},
        "gate",
    )


def _build_faithfulness_step() -> Step:
    faithful, entangled = (_load_test_set(name).report["metrics"] for name in (DIGIT_MODEL, ENTANGLED_MODEL))
    return Step(
        "Counterfactuals must be faithful",
        f"In this entangled model, z also carries the class, so only {entangled['faithful']:.1%} of the swaps reach "
        f"their target, and the gate rejects {entangled['unseen_rejected']:.1%} of the unseen digits instead of "
        f"{faithful['unseen_rejected']:.1%}.",
        "Click a ringed point, which is an unfaithful swap. Does it look like its target class?",
        {"model": ENTANGLED_MODEL},
        "embeddings",
    )


def _build_photo_step() -> Step:
    digit_metrics, photo_metrics = (_load_test_set(name).report["metrics"] for name in (DIGIT_MODEL, PHOTO_MODEL))
    return Step(
        "Photos are harder",
        f"On photos, the same gate rejects {photo_metrics['unseen_rejected']:.1%} of the unseen images, against "
        f"{digit_metrics['unseen_rejected']:.1%} on digits.",
        "Click the photos with an orange border. Which seen class does each one come nearest to?",
        _load_example(PHOTO_MODEL).view,
    )


def _build_pixel_abduction_step() -> Step:
    example = _load_example(DIGIT_MODEL)
    estimates = _load_test_set(DIGIT_MODEL).report["abduction"]["auroc"]["pixels"]
    return Step(
        "Where abduction matters",
        "With distances in pixels, an unseen digit scores above a seen one "
        f"{estimates['abducted']['value']:.1%} of the time (the AUROC) if z is abducted, but only "
        f"{estimates['prior']['value']:.1%} if z is random.",
        "Click other digits. In which row does one image match the digit stroke for stroke?",
        example.view | {"target": example.true_class, "show": "Seen", "panel": "prior"},
    )


def _build_feature_abduction_step() -> Step:
    estimates = _load_test_set(DIGIT_MODEL).report["abduction"]["auroc"]["features"]
    return Step(
        "Where abduction does not matter",
        "The classifier's features already ignore most of the style, so there the AUROC is "
        f"{estimates['abducted']['value']:.1%} with abduction, and {estimates['class_mean']['value']:.1%} with "
        "plain class means and no counterfactual at all.",
        "Compare the two spaces below. In which one does the source of z change the result?",
        {"model": DIGIT_MODEL, "section": "claims"},
        "method",
    )


# The number of a step, which is the value of the URL parameter `step` -> the function that builds it.
STEP_BUILDERS = dict(
    enumerate(
        (
            _build_classifier_step,
            _build_counterfactual_step,
            _build_style_step,
            _build_drawing_step,
            _build_gate_step,
            _build_heatmap_step,
            _build_threshold_step,
            _build_faithfulness_step,
            _build_photo_step,
            _build_pixel_abduction_step,
            _build_feature_abduction_step,
        ),
        start=1,
    )
)
