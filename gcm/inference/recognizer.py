"""The inference pipeline of a trained model: preprocess, compute the evidence, apply the gate, predict the class."""

import copy
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from gcm import checkpoint, counterfactual
from gcm.checkpoint.data_location import check_data_exists
from gcm.data.dataset import Dataset, to_display_images
from gcm.data.images import ImageSource, open_image, to_array
from gcm.data.names import format_names
from gcm.data.preprocessing import create_thumbnails
from gcm.data.task import Task
from gcm.errors import GcmError
from gcm.evidence import Evidence
from gcm.gates import State, find_gate, list_gate_names
from gcm.inference.batch import predict_directory
from gcm.inference.class_alignment import align_unseen_classes
from gcm.inference.experts import Estimator, Experts
from gcm.inference.explanation import Explanation, validate_boldness
from gcm.inference.input_reader import InputReader
from gcm.inference.outliers import find_outliers
from gcm.inference.prediction import Prediction
from gcm.models.backbone import Backbone
from gcm.models.backbone_module import ModuleBackbone
from gcm.models.components import ModelComponents
from gcm.rendering.factory import create_renderer
from gcm.rendering.interface import CounterfactualRenderer
from gcm.rendering.retrieval import RetrievalRenderer
from gcm.utils.devices import resolve_device, resolve_precision, translate_oom_errors
from gcm.utils.lazy import cached_property
from gcm.utils.tensors import strip_prefix
from gcm.utils.torch_state import full_precision, preserve_random_state

ImageSources = ImageSource | Iterable[ImageSource]
MAX_REPR_CLASSES = 10


def load_weights(directory: Path, networks: ModelComponents, name: str) -> None:
    """Loads the component `name` from `directory` into `networks`, as frozen float32 weights."""
    with checkpoint.open_tensors(directory, name) as weights:
        if not all(weight.sum(dtype=torch.float32).isfinite() for weight in weights.values()):
            raise ValueError(f"component '{name}' has a non-finite weight")
        network = networks.add_component(name)
        network.load_state_dict(weights)
        network.requires_grad_(False)


class Recognizer:
    """A trained model. `classes` lists `seen_classes`, followed by the unseen classes in a zero-shot model."""

    def __init__(
        self,
        directory: Path,
        manifest: checkpoint.Manifest,
        networks: ModelComponents,
        gate_states: dict[str, State],
        precision: torch.dtype,
    ) -> None:
        self.directory = directory
        self.manifest = manifest
        self.networks = networks
        self.gate_states = gate_states
        self.config = networks.config
        self.device = networks.device
        self.task = networks.task
        self.experts = Experts()
        self.seen_classes = manifest.classes
        self.classes = manifest.classes + (manifest.unseen_classes if self.task is Task.ZERO_SHOT else [])
        self.precision = precision  # Of the renderer. Verdicts are always computed in float32.
        self.preprocessor = manifest.preprocessor
        self.gate = find_gate(self.config.gate)
        self.threshold = float(manifest.thresholds[self.config.gate])
        self.module_backbone: ModuleBackbone | None = None  # Computes this model's feature vectors from images.

    def __repr__(self) -> str:
        classes = format_names(self.classes, MAX_REPR_CLASSES)
        return (
            f"Recognizer({self.directory.resolve().name!r}, task='{self.task.value}', classes=[{classes}], "
            f"input='{self._input_reader.describe()}', gate='{self.config.gate}', threshold={self.threshold:.3f}, "
            f"device='{self.device}')"
        )

    @classmethod
    @translate_oom_errors()
    @preserve_random_state()
    @full_precision()
    def load(
        cls, model: str | Path, device: str = "auto", precision: str = "auto", module: nn.Module | None = None
    ) -> "Recognizer":
        """Implements `gcm.load`."""
        directory = checkpoint.find_run_directory(model)
        torch_device = resolve_device(device)
        config = checkpoint.load_config(directory)
        manifest = checkpoint.load_manifest(directory)
        with checkpoint.open_tensors(directory, "gates") as tensors:
            gate_tensors = {name: value.to(torch_device) for name, value in tensors.items()}
            if {name.partition(".")[0] for name in gate_tensors} - set(manifest.thresholds):
                raise ValueError("the file has tensors of a gate that the manifest does not list")
        with checkpoint.translate_read_errors(directory / checkpoint.MANIFEST_FILE):
            attributes = torch.tensor(manifest.attributes, device=torch_device)
            backbone_directory = directory / checkpoint.BACKBONE_DIRECTORY
            backbone = Backbone(backbone_directory, torch_device, is_in_run=True) if config.backbone else None
            networks = ModelComponents(config, manifest.preprocessor.shape, attributes, len(manifest.classes), backbone)
            for name in manifest.components:
                load_weights(directory, networks, name)
            gate_states = {
                gate: strip_prefix(gate, gate_tensors) for gate in manifest.thresholds if gate in list_gate_names()
            }
            recognizer = cls(directory, manifest, networks, gate_states, resolve_precision(torch_device, precision))
        if module is not None:
            recognizer.module_backbone = ModuleBackbone.load(directory, module, torch_device)
        return recognizer

    @property
    def _input_reader(self) -> InputReader:
        return InputReader(self.directory, self.preprocessor, self.module_backbone)

    def read_sample(self, source: ImageSource) -> np.ndarray:
        """Returns one model input or, if the model has its module, the image that the module receives."""
        return self._input_reader.read_sample(source)

    def preprocess(self, images: ImageSources) -> np.ndarray:
        """Returns the model inputs: uint8 (samples, height, width, channels), or float32 (samples, features)."""
        return self._input_reader.to_inputs(self._input_reader.read_batch(images))

    def compute_outputs(self, inputs: np.ndarray) -> Evidence:
        """Returns the lazily computed network outputs for preprocessed `inputs`."""
        return Evidence(self.networks, inputs)

    @full_precision()
    def compute_scores(self, evidence: Evidence, gate: str) -> Tensor:
        """Returns the scores (samples,) of `gate`. A higher score means more likely unseen."""
        return find_gate(gate).score(evidence, self.gate_states[gate])

    def describe_distances(self) -> str:
        """Returns the space and the unit of `Prediction.distances`, as a noun phrase."""
        assert self.gate.describe_space is not None
        return self.gate.describe_space(self.networks)

    @full_precision()
    def predict_from_outputs(self, evidence: Evidence) -> list[Prediction]:
        """Thresholds the gate's score of each sample, and takes its label from the seen or the unseen expert.

        An outlier is unseen and has no label, whatever its score.
        """
        scores = self.compute_scores(evidence, self.config.gate)
        assert self.gate.compute_distances is not None
        distances = self.gate.compute_distances(evidence, self.gate_states[self.config.gate])
        is_unseen = counterfactual.is_unseen(scores, self.threshold)
        expert_labels = self.experts.predict_labels(evidence, self.gate_states)
        labels = counterfactual.route_predictions(
            is_unseen, expert_labels["seen"], expert_labels.get("unseen", counterfactual.UNKNOWN_LABEL)
        )
        labels = labels.masked_fill(
            find_outliers(evidence, self.manifest.outlier_threshold), counterfactual.UNKNOWN_LABEL
        )
        return [
            Prediction(
                verdict="seen" if 0 <= label < len(self.seen_classes) else "unseen",
                label=None if label == counterfactual.UNKNOWN_LABEL else self.classes[label],
                score=score,
                threshold=self.threshold,
                distances=dict(zip(self.classes, sample_distances, strict=True)),
            )
            for label, score, sample_distances in zip(labels.tolist(), scores.tolist(), distances.tolist(), strict=True)
        ]

    def predict(self, images: ImageSources) -> list[Prediction]:
        """Returns one prediction per image (a PIL image, path, file or array), or per feature vector.

        A directory is searched recursively, and each of its predictions has the image's path as `file`.
        """
        if isinstance(images, str | os.PathLike) and os.path.isdir(images):
            return predict_directory(self, Path(images))
        return self.predict_preprocessed(self.preprocess(images))

    def predict_samples(self, samples: np.ndarray) -> list[Prediction]:
        """Returns one prediction per sample of `samples`, the stacked outputs of `read_sample`."""
        return self.predict_preprocessed(self._input_reader.to_inputs(samples))

    @translate_oom_errors()
    def predict_preprocessed(self, inputs: np.ndarray) -> list[Prediction]:
        """Returns one prediction per sample of `inputs`, the output of `preprocess`."""
        return [
            prediction
            for evidence in self.compute_outputs(inputs).iter_chunks()
            for prediction in self.predict_from_outputs(evidence)
        ]

    def explain(self, image: ImageSource, thumbnail: ImageSource | None = None) -> Explanation:
        """Returns the prediction for one image or feature vector, with its counterfactuals.

        `thumbnail` is the image that the figure shows for a feature vector.
        """
        sample = self.read_sample(image)
        if thumbnail is not None and sample.ndim > 1:
            raise GcmError("thumbnail is for a feature vector, but this model takes images.")
        shown = sample if self.module_backbone else None if thumbnail is None else to_array(open_image(thumbnail))
        return self.explain_preprocessed(
            self._input_reader.to_inputs(sample[None])[0], None if shown is None else create_thumbnails(shown[None])[0]
        )

    def explain_preprocessed(self, sample: np.ndarray, thumbnail: np.ndarray | None = None) -> Explanation:
        """Explains one preprocessed `sample`. `thumbnail` is the image to show for a feature vector."""
        evidence = self.compute_outputs(sample[None])
        return Explanation(
            **vars(self.predict_from_outputs(evidence)[0]),
            evidence=evidence,
            renderer=self.renderer,
            image=to_display_images(sample[None])[0] if thumbnail is None else thumbnail,
            model_name=self.directory.resolve().name,
            distance_space=self.describe_distances(),
        )

    def counterfactuals(
        self, images: ImageSources, attributes: ArrayLike | None = None, boldness: float = 1.0
    ) -> np.ndarray:
        """Returns uint8 (images, classes, height, width, channels).

        `attributes` (vectors, attributes) replaces the classes. With a renderer, `boldness` ranges from 0 (closest to
        the source) to 2 (most clearly the target class).
        """
        validate_boldness(boldness)
        attribute_vectors = self.networks.to_attribute_tensor(attributes)
        batches = [
            self.render_counterfactuals(chunk, attribute_vectors, boldness=boldness)
            for chunk in self.compute_outputs(self.preprocess(images)).iter_chunks()
        ]
        return (
            np.concatenate(batches)
            if batches
            else np.zeros((0, len(attribute_vectors), *self.preprocessor.shape), np.uint8)
        )

    @translate_oom_errors()
    def render_counterfactuals(
        self, evidence: Evidence, attributes: Tensor, prior: bool = False, boldness: float = 1.0
    ) -> np.ndarray:
        """Returns uint8 (samples, vectors, height, width, channels). With `prior`, z is sampled instead of abducted."""
        return self.renderer.render(evidence, attributes, prior, boldness)

    @full_precision()
    def with_experts(self, seen: Estimator | None = None, unseen: Estimator | None = None) -> "Recognizer":
        """Returns a copy of the model with these estimators as experts, fitted on its training data and not saved."""
        train = self.load_dataset().train
        model = copy.copy(self)
        evidence = Evidence.from_dataset(self.networks, train.inputs)
        model.experts = Experts(seen, unseen).fit(evidence, torch.from_numpy(train.labels).to(self.device))
        return model

    def load_dataset(self) -> Dataset:
        """Loads the run's data set. The test split may have changed since training, but the other splits may not."""
        from gcm.data.loading import load_dataset

        check_data_exists(self.config)
        dataset = load_dataset(self.config.data_spec)
        if dataset.fingerprint != self.manifest.data_fingerprint:
            raise GcmError(
                f"The samples of {self.config.dataset_name} on disk are not those that this model was trained on."
            )
        return align_unseen_classes(dataset, self.manifest) if self.task is Task.ZERO_SHOT else dataset

    @property
    def generates_images(self) -> bool:
        """Whether counterfactuals are rendered. Otherwise, the nearest real images are retrieved."""
        return self.networks.generates_images

    @cached_property
    def renderer(self) -> CounterfactualRenderer:
        return create_renderer(
            self.networks, self.precision, lambda: RetrievalRenderer.load(self.directory, self.device)
        )
