"""Converts what a caller passes to a model into its inputs, through the user's module if the model has one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gcm.checkpoint.format import has_module
from gcm.data.arrays import is_array, to_numpy
from gcm.data.images import ImageSource
from gcm.data.preprocessing import Preprocessor
from gcm.errors import GcmError
from gcm.models.backbone_module import ModuleBackbone


@dataclass(frozen=True)
class InputReader:
    """A sample is a model input or, with `module_backbone`, the image from which that computes the input."""

    run_directory: Path
    preprocessor: Preprocessor
    module_backbone: ModuleBackbone | None

    @property
    def sample_preprocessor(self) -> Preprocessor:
        return self.module_backbone.preprocessor if self.module_backbone else self.preprocessor

    def describe(self) -> str:
        """Returns the shape and the kind of a sample, as in "28x28x1 digits"."""
        return f"{'x'.join(map(str, self.sample_preprocessor.shape))} {self.sample_preprocessor.kind}"

    def read_sample(self, source: ImageSource) -> np.ndarray:
        self._refuse_features(source)
        with self._explain_missing_module():
            return self.sample_preprocessor(source)

    def read_batch(self, sources: ImageSource | Iterable[ImageSource]) -> np.ndarray:
        self._refuse_features(sources)
        with self._explain_missing_module():
            return self.sample_preprocessor.preprocess_batch(sources)

    def to_inputs(self, samples: np.ndarray) -> np.ndarray:
        """Returns the model inputs of stacked `samples`."""
        if not self.module_backbone:
            return samples
        if not len(samples):
            return np.zeros((0, *self.preprocessor.shape), np.float32)
        return self.module_backbone.extract_features(samples)

    def _refuse_features(self, source: object) -> None:
        """With the module, a matrix of feature vectors would otherwise be read as one grayscale image."""
        if not self.module_backbone or not is_array(source):
            return
        array = to_numpy(source)
        has_feature_shape = array.ndim <= 2 and array.shape[-1:] == self.preprocessor.shape
        if has_feature_shape and array.dtype.kind == "f" and array.shape != self.sample_preprocessor.shape[:2]:
            raise GcmError(
                f"With its backbone, this model takes images, but the shape {array.shape} is that of its feature "
                "vectors. To pass those, load the run without backbone."
            )

    @contextmanager
    def _explain_missing_module(self) -> Iterator[None]:
        try:
            yield
        except GcmError as error:
            if self.module_backbone or not has_module(self.run_directory):
                raise
            raise GcmError(
                f"{error} It was trained with an nn.Module, so images need gcm.load(run, backbone=module)."
            ) from error
