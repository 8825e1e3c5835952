"""The settings of the flow renderer's sampler."""

from dataclasses import dataclass, replace

import torch


@dataclass(frozen=True)
class RenderConfig:
    """Time runs from noise (0) to data (1). The values apply at boldness 1."""

    boldness: float = 1.0
    inversion_step_count: int = 4
    sampling_step_count: int = 6
    start_time: float = 0.25  # The source is inverted to this time; an earlier one keeps less of it.
    noise_scale: float = 0.3  # An inverted image is smoother than Gaussian noise, and alone gives blurred samples.
    condition_scale: float = 1.2  # Multiplies the counterfactual's offset from the mean training embedding.
    guidance_scale: float = 3.0  # Of classifier-free guidance, away from the source's features.
    max_guidance_rms: float = 0.07
    classifier_guidance_scale: float = 0.15  # The RMS of each step along the guidance classifier's gradient.
    classifier_guidance_start_time: float = 0.3  # The source sets the layout before this time.
    guidance_end_time: float = 0.8  # Later guidance of either kind adds only grain.

    @property
    def inversion_times(self) -> list[float]:
        return torch.linspace(1, self.start_time, self.inversion_step_count + 1).tolist()

    @property
    def sampling_times(self) -> list[float]:
        return torch.linspace(self.start_time, 1, self.sampling_step_count + 1).tolist()

    def with_boldness(self, boldness: float) -> "RenderConfig":
        """Returns the settings for `boldness` from 0 to 2.

        Below 1, the source is inverted less far, and the noise and guidance fade out. Above 1, only guidance grows.
        """
        fraction = min(boldness, 1)
        guidance_multiplier = (boldness + fraction) / 2
        return replace(
            self,
            boldness=boldness,
            start_time=self.start_time + (1 - fraction) * (0.5 - self.start_time),
            noise_scale=fraction * self.noise_scale,
            guidance_scale=guidance_multiplier * self.guidance_scale,
            classifier_guidance_scale=guidance_multiplier * self.classifier_guidance_scale,
        )
