"""Renders synthetic phone photos of a handwritten digit on paper."""

import io

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

SCENES = ("plain", "ruled", "squared", "margin line", "desk corner", "whole sheet", "hand shadow", "form box")
INK_COLORS = ((25, 25, 30), (25, 40, 140), (170, 30, 35), (95, 95, 100))  # Black, blue, red and pencil.
LINE_COLORS = ((165, 190, 225), (125, 155, 205), (150, 150, 150))
DESK_COLORS = ((110, 75, 45), (45, 42, 40), (185, 150, 105), (130, 130, 135))

Color = tuple[int, ...]


def render_photo(
    digit: np.ndarray | None,
    scene: str,
    rng: np.random.Generator,
    size: tuple[int, int] = (800, 600),
    ink_color: Color | None = None,
) -> io.BytesIO:
    """Returns a JPEG file of `size` that shows `digit`, uint8 (28, 28, 1), in `scene`. None leaves the paper blank.

    The digit's size and position, the colors, the camera's tilt, the lighting and the noise are sampled from `rng`.
    """
    page = _render_page(digit, scene, rng, size, ink_color or INK_COLORS[rng.integers(len(INK_COLORS))])
    photo = _place_on_desk(page, scene, rng)
    photo = ImageChops.multiply(photo, _render_lighting(scene, rng, size))
    noise = rng.integers(-6, 7, (size[1], size[0], 1), np.int16)
    photo = Image.fromarray((np.asarray(photo) + noise).clip(0, 255).astype(np.uint8))
    file = io.BytesIO()
    photo.save(file, "JPEG", quality=85)
    file.seek(0)
    return file


def _render_page(
    digit: np.ndarray | None, scene: str, rng: np.random.Generator, size: tuple[int, int], ink_color: Color
) -> Image.Image:
    width, height = size
    page = Image.new("RGB", size, (245, int(rng.integers(236, 246)), int(rng.integers(215, 246))))
    digit_side = round(min(size) * rng.uniform(0.2, 0.55))  # Includes MNIST's margin.
    center = np.array(size) * rng.uniform(0.38, 0.62, 2)
    draw = ImageDraw.Draw(page)
    line_width = max(1, round(min(size) * rng.uniform(0.002, 0.006)))
    line_color = LINE_COLORS[rng.integers(len(LINE_COLORS))]
    spacing = min(size) * rng.uniform(0.05, 0.16)
    if scene in ("ruled", "squared", "margin line"):
        for y in np.arange(rng.uniform(0, spacing), height, spacing):
            draw.line((0, y, width, y), line_color, line_width)
    if scene == "squared":
        for x in np.arange(rng.uniform(0, spacing), width, spacing):
            draw.line((x, 0, x, height), line_color, line_width)
    if scene == "margin line":
        x = center[0] - digit_side * rng.uniform(0.1, 0.8)
        draw.line((x, 0, x, height), (215, 70, 80), line_width + 1)
    if scene == "form box":
        half_side = digit_side * rng.uniform(0.42, 0.65)
        draw.rectangle((*(center - half_side), *(center + half_side)), outline=(30, 30, 30), width=line_width)
    if digit is not None:
        opacity = Image.fromarray(digit[..., 0]).resize((digit_side, digit_side), Image.Resampling.BICUBIC)
        page.paste(ink_color, tuple((center - digit_side / 2).astype(int).tolist()), opacity)
    return page


def _place_on_desk(page: Image.Image, scene: str, rng: np.random.Generator) -> Image.Image:
    """Views `page` with a rotation and a keystone distortion. It fills the frame unless the scene shows the desk."""
    frame_corners = np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)]) * np.array(page.size) / 2
    zoom_range = {"whole sheet": (1.25, 1.6), "desk corner": (0.9, 1.0)}.get(scene, (0.7, 0.78))
    angle = np.radians(rng.uniform(-8, 8))
    rotation = np.array([(np.cos(angle), -np.sin(angle)), (np.sin(angle), np.cos(angle))])
    corners = frame_corners @ rotation * rng.uniform(*zoom_range) * rng.uniform(0.96, 1.04, (4, 2))
    if scene == "desk corner":
        corners += rng.choice([-1, 1], 2) * rng.uniform(0.08, 0.18, 2) * page.size
    quad = (corners + np.array(page.size) / 2).ravel().tolist()
    sheet = page.convert("RGBA").transform(page.size, Image.Transform.QUAD, quad, Image.Resampling.BILINEAR)
    wood_grain = Image.fromarray(rng.integers(200, 256, (90, 6), np.uint8)).resize(page.size, Image.Resampling.BILINEAR)
    desk_color = DESK_COLORS[rng.integers(len(DESK_COLORS))]
    desk = ImageChops.multiply(Image.new("RGB", page.size, desk_color), wood_grain.convert("RGB"))
    desk.paste(sheet, mask=sheet)
    return desk


def _render_lighting(scene: str, rng: np.random.Generator, size: tuple[int, int]) -> Image.Image:
    """Returns a smooth illumination field, with the shadow of an arm and four fingers if the scene has one."""
    lighting = Image.fromarray(rng.integers(185, 256, (2, 2), np.uint8)).resize((200, 200), Image.Resampling.BILINEAR)
    if scene == "hand shadow":
        shadow = Image.new("L", lighting.size, 255)
        draw = ImageDraw.Draw(shadow)
        level = int(rng.integers(120, 180))
        direction = rng.uniform(0, 2 * np.pi)
        axis = np.array([np.cos(direction), np.sin(direction)])
        palm = 100 - axis * rng.uniform(50, 90)
        draw.line((*palm, *(palm - 200 * axis)), level, 60)
        draw.circle(tuple(palm), 40, level)
        for finger_direction in direction + np.array([-0.6, -0.2, 0.2, 0.6]):
            fingertip = palm + 90 * np.array([np.cos(finger_direction), np.sin(finger_direction)])
            draw.line((*palm, *fingertip), level, 18)
            draw.circle(tuple(fingertip), 9, level)
        lighting = ImageChops.multiply(lighting, shadow.filter(ImageFilter.GaussianBlur(rng.uniform(1, 5))))
    return lighting.resize(size, Image.Resampling.BILINEAR).convert("RGB")
