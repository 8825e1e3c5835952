"""The resize, crop and normalization of a pretrained model's image processor, as differentiable operations."""

from dataclasses import dataclass, replace
from typing import Any

import torch.nn.functional as F
from PIL.Image import Resampling
from torch import Tensor

# torch has no other filter, so any other becomes bicubic.
INTERPOLATION_MODES = {Resampling.NEAREST: "nearest-exact", Resampling.BILINEAR: "bilinear"}
MIN_UNCROPPED_CONVNEXT_SIZE = 384


@dataclass(frozen=True)
class InputTransform:
    """Resizes a square image to `resize_size`, keeps `crop_size` pixels from `crop_offset` on, and normalizes them."""

    resize_size: int
    crop_size: int
    crop_offset: int
    interpolation: str
    clamps: bool  # Whether overshoot is clipped, as it is when a processor resizes an 8-bit image.
    mean: list[float]
    std: list[float]

    @classmethod
    def from_processor(cls, processor: Any) -> "InputTransform":
        """Reads a transformers image processor, which supplies the defaults that its JSON file omits."""
        if hasattr(processor, "data_config"):
            return cls._from_timm(processor.data_config)
        resize_size = crop_size = _get_side_length(processor.size)
        crop_fraction = getattr(processor, "crop_pct", None)
        if getattr(processor, "do_center_crop", False):
            resize_size = int(resize_size / (crop_fraction or 1))
            crop_size = min(_get_side_length(processor.crop_size), resize_size)
        elif crop_fraction and crop_size < MIN_UNCROPPED_CONVNEXT_SIZE:  # ConvNeXt's processor, which ResNet uses too.
            resize_size = int(crop_size / crop_fraction)
        mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        interpolation = INTERPOLATION_MODES.get(processor.resample, "bicubic")
        return cls(
            resize_size, crop_size, (resize_size - crop_size) // 2, interpolation, True, *map(_to_list, (mean, std))
        )

    @classmethod
    def _from_timm(cls, data_config: dict[str, Any]) -> "InputTransform":
        crop_size = data_config["input_size"][-1]
        resize_size = max(int(crop_size / data_config["crop_pct"]), crop_size)
        interpolation = INTERPOLATION_MODES.get(Resampling[data_config["interpolation"].upper()], "bicubic")
        mean, std = (_to_list(data_config[key]) for key in ("mean", "std"))
        return cls(resize_size, crop_size, round((resize_size - crop_size) / 2), interpolation, True, mean, std)

    @classmethod
    def from_format1(cls, processor_config: dict[str, Any]) -> "InputTransform":
        """Returns the transform of a run that stores none. Its thresholds were calibrated with it."""
        size = _get_side_length(processor_config.get("crop_size") or processor_config["size"])
        mean, std = (_to_list(processor_config[key]) for key in ("image_mean", "image_std"))
        return cls(size, size, 0, "bicubic", False, mean, std)

    def without_crop(self) -> "InputTransform":
        """Returns a plain bicubic resize of the whole image to the model's input size."""
        return replace(self, resize_size=self.crop_size, crop_offset=0, interpolation="bicubic", clamps=False)

    def __call__(self, images: Tensor) -> Tensor:
        """Returns (batch, 3, crop_size, crop_size) for `images` (batch, 1 or 3, height, width) in [0, 1]."""
        antialias = self.interpolation != "nearest-exact"
        images = F.interpolate(
            images.expand(-1, 3, -1, -1), self.resize_size, mode=self.interpolation, antialias=antialias
        )
        crop = slice(self.crop_offset, self.crop_offset + self.crop_size)
        images = images[..., crop, crop].clamp(0, 1) if self.clamps else images[..., crop, crop]
        mean, std = (images.new_tensor(values).view(-1, 1, 1) for values in (self.mean, self.std))
        return (images - mean) / std

    def to_image_maps(self, maps: Tensor, image_size: tuple[int, ...]) -> Tensor:
        """Resizes `maps` (batch, 1, rows, columns) of the crop to `image_size`, with 0 outside the crop."""
        if self.crop_size < self.resize_size:
            margins = (self.crop_offset, self.resize_size - self.crop_size - self.crop_offset)
            maps = F.pad(F.interpolate(maps, self.crop_size, mode="bilinear"), margins * 2)
        return F.interpolate(maps, image_size, mode="bilinear")


def _get_side_length(size: Any) -> int:
    return size if isinstance(size, int) else size.get("height") or size["shortest_edge"]


def _to_list(values: Any) -> list[float]:
    return [float(value) for value in (values if isinstance(values, list | tuple) else [values])]
