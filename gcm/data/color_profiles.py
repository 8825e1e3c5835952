"""Converts images with an ICC profile or a HEIF nclx profile to sRGB."""

import io
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageCms

# The CIE xy coordinates of red, green and blue, by their code in ITU-T H.273. All have the white point D65.
SRGB_PRIMARIES = ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06))
WIDE_GAMUT_PRIMARIES = {
    9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),  # Display P3
}
D65_WHITE_POINT = (0.3127, 0.329)


def convert_to_srgb(image: Image.Image, metadata: Mapping[Any, Any]) -> Image.Image:
    """Returns `image` (L, RGB, RGBA or CMYK) in sRGB. CMYK becomes RGB, and the other modes are kept.

    `metadata` is the `info` of the opened file.
    """
    icc_profile = metadata.get("icc_profile")
    primaries = WIDE_GAMUT_PRIMARIES.get(metadata.get("nclx_profile", {}).get("color_primaries"))
    if primaries and not icc_profile and image.mode in ("RGB", "RGBA"):
        return _convert_primaries(image, primaries)
    mode = "RGB" if image.mode == "CMYK" else image.mode
    transform = _build_transform(icc_profile, image.mode) if isinstance(icc_profile, bytes) else None
    return (transform.apply(image) if transform else image).convert(mode)


@lru_cache(maxsize=16)
def _build_transform(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Returns None for the standard sRGB profile, and for a damaged or mismatched one, which browsers also ignore."""
    try:
        profile = ImageCms.getOpenProfile(io.BytesIO(icc_profile))
        if ImageCms.getProfileDescription(profile).startswith("sRGB IEC61966"):
            return None
        output_mode = "RGBA" if mode == "RGBA" else "RGB"
        return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, output_mode)
    except ImageCms.PyCMSError:
        return None


def _convert_primaries(image: Image.Image, primaries: tuple[tuple[float, float], ...]) -> Image.Image:
    """Converts an RGB or RGBA `image` that has `primaries` and the transfer function of sRGB."""
    matrix = np.linalg.solve(_compute_rgb_to_xyz(SRGB_PRIMARIES), _compute_rgb_to_xyz(primaries)).astype(np.float32)
    levels = np.linspace(0, 1, 256, dtype=np.float32)
    linear_levels = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    pixels = np.array(image)
    linear_pixels = linear_levels[pixels[..., :3]] @ matrix.T
    # The nearest level, which also clips colors outside the sRGB gamut.
    pixels[..., :3] = np.searchsorted((linear_levels[:-1] + linear_levels[1:]) / 2, linear_pixels)
    return Image.fromarray(pixels)


def _compute_rgb_to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    """Returns the matrix (3, 3) from linear RGB to CIE XYZ, up to a factor that depends only on the white point."""
    chromaticities = np.array([(x, y, 1 - x - y) for x, y in (*primaries, D65_WHITE_POINT)]).T
    return chromaticities[:, :3] * np.linalg.solve(chromaticities[:, :3], chromaticities[:, 3])
