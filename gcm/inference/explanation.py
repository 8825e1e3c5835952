"""The prediction for one sample, with its counterfactuals and a description of the verdict."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from gcm.data.dataset import to_display_images
from gcm.errors import GcmError
from gcm.evidence import Evidence
from gcm.gates import counterfactual
from gcm.inference.prediction import Prediction
from gcm.inference.verdict_text import describe_reason, describe_verdict
from gcm.models.components import ModelComponents
from gcm.plotting import style
from gcm.plotting.figure_data import ExplanationFigureData
from gcm.rendering.interface import CounterfactualRenderer
from gcm.rendering.retrieval import PLACEHOLDER_NOTICE, RetrievalRenderer
from gcm.utils.devices import translate_oom_errors

MAX_DISPLAYED_CLASSES = 10  # With more classes, figures show only the nearest seen and unseen ones.
MAX_DISPLAYED_UNSEEN_CLASSES = 4
RETRIEVAL_NOTICE = "This run has no renderer. For each counterfactual, the nearest real image is retrieved."


def validate_boldness(boldness: float) -> None:
    if not 0 <= boldness <= 2:
        raise GcmError(f"boldness must be from 0 to 2, not {boldness}.")


@dataclass(frozen=True, repr=False)
class Explanation(Prediction):
    """A prediction with its evidence. Images are uint8 (height, width, channels), and are rendered lazily."""

    renderer: CounterfactualRenderer = field(repr=False, compare=False)
    evidence: Evidence = field(repr=False, compare=False)
    image: np.ndarray = field(repr=False, compare=False)  # The model input, or the display image of a feature vector.
    model_name: str = field(repr=False, compare=False)
    distance_space: str = field(repr=False, compare=False)  # The space and unit of `distances`, as a noun phrase.
    # The images at the default boldness, by class and by whether z is from the prior. It takes no lock, so that threads
    # that render different explanations do not wait for each other.
    _images: dict[tuple[str, bool], np.ndarray] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def networks(self) -> ModelComponents:
        return self.evidence.networks

    @property
    def classes(self) -> list[str]:
        return list(self.distances)

    @property
    def seen_classes(self) -> list[str]:
        return self.classes[: self.networks.seen_class_count]

    @property
    def counterfactuals(self) -> np.ndarray:
        """The uint8 images (classes, height, width, channels), in the order of `classes`."""
        return np.stack(list(self.render_classes(self.classes).values()))

    @property
    def ranked_classes(self) -> list[str]:
        """The classes, sorted by ascending distance."""
        return sorted(self.distances, key=self.distances.__getitem__)

    @property
    def nearest_class(self) -> str:
        return min(self.distances, key=self.distances.__getitem__)

    @property
    def ranked_seen_and_unseen(self) -> tuple[list[str], list[str]]:
        """The seen classes and the unseen classes, each sorted by ascending distance."""
        seen_classes = set(self.seen_classes)
        ranked_classes = self.ranked_classes
        ranked_seen = [name for name in ranked_classes if name in seen_classes]
        return ranked_seen, [name for name in ranked_classes if name not in seen_classes]

    @property
    def displayed_classes(self) -> list[str]:
        """The classes that figures display: all of them, or the nearest if there are too many."""
        seen, unseen = self.ranked_seen_and_unseen
        if len(self.distances) <= MAX_DISPLAYED_CLASSES:
            return self.classes
        return (
            seen[: 2 * MAX_DISPLAYED_UNSEEN_CLASSES - len(unseen[:MAX_DISPLAYED_UNSEEN_CLASSES])]
            + unseen[:MAX_DISPLAYED_UNSEEN_CLASSES]
        )

    @property
    def displayed_counterfactuals(self) -> dict[str, np.ndarray]:
        """The counterfactual of each of `displayed_classes`."""
        return self.render_classes(self.displayed_classes)

    @property
    def displayed_prior_samples(self) -> dict[str, np.ndarray]:
        """An image of each of `displayed_classes`, with z sampled from the prior instead of abducted."""
        return self.render_classes(self.displayed_classes, prior=True)

    @property
    def prior_distances(self) -> dict[str, float]:
        """The equivalent of `distances` with z sampled from the prior."""
        distances = counterfactual.normalize_distances(
            self.evidence.compute_generated_distances(self.evidence.prior_z), self.networks
        )
        return dict(zip(self.classes, distances[0].tolist(), strict=True))

    @property
    def classifier_prediction(self) -> tuple[str, float]:
        """The seen class that the classifier predicts without a gate, and its softmax probability."""
        probabilities = self.evidence.logits[0].softmax(0)
        return self.seen_classes[int(probabilities.argmax())], float(probabilities.max())

    def get_attributes(self, *names: str) -> np.ndarray:
        """Returns the attribute vectors (names, attributes) of the classes `names`."""
        if unknown_names := [name for name in names if name not in self.distances]:
            choices = ", ".join(self.classes[:20]) + (", ..." if len(self.distances) > 20 else ".")
            raise GcmError(f"This model has no class '{unknown_names[0]}'; choose from {choices}")
        indices = {name: index for index, name in enumerate(self.distances)}
        return self.networks.attributes[[indices[name] for name in names]].cpu().numpy()

    @translate_oom_errors()
    def render_attributes(self, attributes: ArrayLike | None, boldness: float = 1.0, prior: bool = False) -> np.ndarray:
        """Returns one image per vector of `attributes` (vectors, attributes), or per class if it is None.

        With `prior`, z is sampled from the prior instead of abducted.
        """
        validate_boldness(boldness)
        return self.renderer.render(self.evidence, self.networks.to_attribute_tensor(attributes), prior, boldness)[0]

    def render_classes(self, names: list[str], prior: bool = False) -> dict[str, np.ndarray]:
        """Returns the image of each class of `names`. Those that are not cached yet are rendered in one batch."""
        if missing_names := [name for name in names if (name, prior) not in self._images]:
            images = self.render_attributes(self.get_attributes(*missing_names), prior=prior)
            for name, image in zip(missing_names, images, strict=True):
                self._images.setdefault((name, prior), image)
        return {name: self._images[name, prior] for name in names}

    def render_counterfactual(self, target: str, boldness: float = 1.0) -> np.ndarray:
        """Returns the counterfactual of class `target`, without rendering any other class."""
        if boldness == 1:
            return self.render_classes([target])[target]
        return self.render_attributes(self.get_attributes(target), boldness)[0]

    def render_interpolation(self, first: str, second: str, fraction: float) -> np.ndarray:
        """Returns the counterfactual of interpolated attributes: `fraction` is 0 at class `first` and 1 at `second`."""
        return self.render_attributes(np.array([1 - fraction, fraction]) @ self.get_attributes(first, second))[0]

    @property
    def shows_placeholders(self) -> bool:
        """Whether the run was exported without the images that it would retrieve."""
        return isinstance(self.renderer, RetrievalRenderer) and not self.renderer.has_images

    @property
    def retrieval_notice(self) -> str:
        """States what is shown instead of generated images. It is empty if the run generates them."""
        if self.networks.generates_images:
            return ""
        return PLACEHOLDER_NOTICE if self.shows_placeholders else RETRIEVAL_NOTICE

    def find_retrieved_class(self, attributes: ArrayLike) -> str:
        """Returns the true class of the image that a run without a renderer retrieves for `attributes`."""
        assert isinstance(self.renderer, RetrievalRenderer)
        index = self.renderer.find_nearest(self.evidence, self.networks.to_attribute_tensor(attributes))[0, 0]
        return self.classes[self.renderer.labels[index]]

    def format_caption(self, target: str) -> str:
        """Returns the short caption of the image for class `target`, which states whether it was retrieved."""
        if self.shows_placeholders:
            return f"no image for {target}"
        return f"as {target}" if self.networks.generates_images else f"retrieved for {target}"

    @property
    def image_caption(self) -> str:
        if self.networks.config.kind != "features":
            return "What the model received"
        is_grid = np.array_equal(self.image, to_display_images(self.evidence.inputs)[0])
        return "Feature vector (one cell per value)" if is_grid else "Source image of the features"

    @property
    def headline(self) -> str:
        """A sentence that states the verdict and the label."""
        return describe_verdict(self)

    @property
    def reason(self) -> str:
        """The comparison that decided the verdict, in sentences."""
        return describe_reason(self, self.networks.config.gate, *self.ranked_seen_and_unseen)

    @property
    def summary(self) -> str:
        return f"{self.headline} {self.reason}"

    @property
    def border_colors(self) -> dict[str, str]:
        """Zero-shot: each class's seen or unseen color. Open-set: the verdict's color, for the nearest class only."""
        seen, unseen = self.ranked_seen_and_unseen
        if not unseen:
            return {self.nearest_class: style.get_verdict_color(self.verdict)}
        return dict.fromkeys(seen, style.SEEN_COLOR) | dict.fromkeys(unseen, style.UNSEEN_COLOR)

    @property
    def bar_colors(self) -> dict[str, str]:
        """The colors of the classes that decide the verdict: the nearest seen and the nearest unseen class."""
        return {names[0]: self.border_colors[names[0]] for names in self.ranked_seen_and_unseen if names}

    def build_figure_data(self, target: str | None = None, boldness: float = 1.0) -> ExplanationFigureData:
        """Returns the content of the exported figure.

        The large image is of class `target`, by default the farthest, and is rendered with `boldness`.
        """
        target = self.ranked_classes[-1] if target is None else target
        return ExplanationFigureData(
            title=f"Model {self.model_name}" + ("" if boldness == 1 else f", boldness {boldness:g}"),
            verdict=self.verdict,
            headline=self.headline,
            reason=self.reason,
            source=(self.image, self.image_caption),
            target=(self.render_counterfactual(target, boldness), self.format_caption(target)),
            counterfactuals={
                name: (image, self.format_caption(name)) for name, image in self.displayed_counterfactuals.items()
            },
            distances=self.distances,
            bar_colors=self.bar_colors,
            border_colors=self.border_colors,
            distance_space=self.distance_space,
            threshold=None if self.networks.config.gate == "eq3" else self.threshold,
            retrieval_notice=self.retrieval_notice,
        )

    def to_png(self, target: str | None = None, boldness: float = 1.0) -> bytes:
        """Returns the figure of `build_figure_data` as a PNG file."""
        from gcm.plotting.explanation_figure import render_explanation_png

        return render_explanation_png(self.build_figure_data(target, boldness))

    def to_html(self, target: str | None = None, boldness: float = 1.0) -> str:
        """Returns the figure of `build_figure_data` as a self-contained HTML page."""
        from gcm.plotting.explanation_figure import render_explanation_html

        return render_explanation_html(self.build_figure_data(target, boldness))

    def _repr_png_(self) -> bytes:
        return self.to_png()
