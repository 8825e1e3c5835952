import json
from importlib.util import find_spec

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

from gcm.data.cache import load_cached_arrays, save_cached_arrays
from gcm.errors import GcmError
from gcm.models.backbone import Backbone
from gcm.models.backbone_transform import InputTransform
from gcm.utils.paths import get_cache_directory
from tests.helpers import generate_colored_noise, write_backbone

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("empty_directories")]

CPU = torch.device("cpu")
VIT_SETTINGS = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
VISION_SETTINGS = VIT_SETTINGS | {"intermediate_size": 32}
TEXT_SETTINGS = {
    "hidden_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
    "vocab_size": 8,
}
IMAGES = generate_colored_noise(np.arange(3))


@pytest.fixture
def directory(tmp_path):
    return write_backbone(tmp_path / "backbone")


def edit_weights(directory, edit):
    path = directory / "model.safetensors"
    save_file(edit({key: weight.clone() for key, weight in load_file(path).items()}), path, {"format": "pt"})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda weights: {f"_orig_mod.{key}": weight for key, weight in weights.items()}, "embeddings.cls_token"),
        (lambda weights: {key: weights[key] for key in weights if key != "layernorm.bias"}, "layernorm.bias"),
        (lambda weights: weights | {"layernorm.weight": torch.ones(5)}, "layernorm.weight"),
    ],
    ids=["prefixed", "missing", "wrong shape"],
)
def test_backbone_raises_on_weights_that_did_not_load(directory, edit, message):
    edit_weights(directory, edit)
    with pytest.raises(GcmError, match=f"missing from its checkpoint.*{message}"):
        Backbone(directory, CPU)


def test_backbone_without_pooler_loads_and_reuses_its_cache(directory):
    transformers.ViTForImageClassification(transformers.ViTConfig(**VIT_SETTINGS)).save_pretrained(directory)
    first, second = (Backbone(directory, CPU).extract_cached_features(IMAGES) for _ in range(2))
    assert torch.equal(first, second)
    assert len(list(get_cache_directory().rglob("*.safetensors"))) == 1


def build_clip():
    config = transformers.CLIPConfig(text_config=TEXT_SETTINGS, vision_config=VISION_SETTINGS, projection_dim=10)
    model = transformers.CLIPModel(config)
    return model, lambda pixels: model.get_image_features(pixels).pooler_output


def build_clip_tower():
    model = transformers.CLIPVisionModel(transformers.CLIPVisionConfig(**VISION_SETTINGS))
    return model, lambda pixels: model(pixels).pooler_output


def build_siglip():
    model = transformers.SiglipModel(
        transformers.SiglipConfig(text_config=TEXT_SETTINGS, vision_config=VISION_SETTINGS)
    )
    return model, lambda pixels: model.get_image_features(pixels).pooler_output


def build_vit_classifier():
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION_SETTINGS))
    return model, lambda pixels: model.vit(pixels).last_hidden_state[:, 0]


def build_convnext():
    model = transformers.ConvNextModel(transformers.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1]))
    return model, lambda pixels: model(pixels).pooler_output


@pytest.mark.parametrize(
    ("build_model", "processor_config"),
    [
        (build_clip, {"size": 37, "crop_size": 32}),
        (build_clip_tower, {"size": 32, "crop_size": 32, "image_processor_type": "CLIPImageProcessor"}),
        (build_siglip, {"size": {"height": 32, "width": 32}}),
        (build_vit_classifier, {"size": 32}),
        (build_convnext, {"size": 32, "crop_pct": 0.8}),
    ],
)
def test_backbone_features_match_transformers(tmp_path, build_model, processor_config):
    torch.manual_seed(0)
    model, compute_expected = build_model()
    model.eval().save_pretrained(tmp_path / "model")
    (tmp_path / "model" / "preprocessor_config.json").write_text(json.dumps(processor_config))
    image = Image.fromarray(generate_colored_noise(np.arange(64))[:, 0, 0].reshape(8, 8, 3)).resize((50, 50))
    pixels = transformers.AutoImageProcessor.from_pretrained(tmp_path / "model")(image, return_tensors="pt")
    images = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 255

    backbone = Backbone(tmp_path / "model", CPU)
    # The processor rounds to 8 bits after each axis, which is up to 0.02 after normalization.
    torch.testing.assert_close(backbone.transform(images), pixels["pixel_values"], rtol=0, atol=0.02)
    expected = compute_expected(backbone.transform(images))
    torch.testing.assert_close(backbone.extract_features(images), expected)
    features, activations = backbone.compute_features_and_activations(images.clone().requires_grad_())
    assert torch.autograd.grad(features[0, 0], activations)[0][0, -1].any()  # The last patch or channel.
    backbone.save(tmp_path / "saved")
    torch.testing.assert_close(Backbone(tmp_path / "saved", CPU, is_in_run=True).extract_features(images), expected)


def test_backbone_of_run_without_stored_transform_is_not_cropped(directory):
    settings = {"size": {"shortest_edge": 40}, "crop_size": 32, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (directory / "preprocessor_config.json").write_text(json.dumps(settings))
    images = torch.rand(2, 3, 32, 32)
    expected = transformers.AutoModel.from_pretrained(directory)(4 * images - 2).pooler_output
    for options in ({"is_in_run": True}, {"crops": False}):
        torch.testing.assert_close(Backbone(directory, CPU, **options).extract_features(images), expected)
    assert Backbone(directory, CPU).transform.crop_offset == 4


def test_to_image_maps_is_zero_outside_crop():
    transform = InputTransform(8, 5, 1, "bicubic", True, [0], [1])
    expected = torch.zeros(1, 1, 8, 8)
    expected[..., 1:6, 1:6] = 1
    torch.testing.assert_close(transform.to_image_maps(torch.ones(1, 1, 2, 2), (8, 8)), expected)


def test_timm_backbone_matches_timm_or_names_missing_package(tmp_path):
    settings = {
        "input_size": [3, 32, 32],
        "crop_pct": 0.8,
        "interpolation": "bicubic",
        "mean": [0.5] * 3,
        "std": [1] * 3,
    }
    (tmp_path / "config.json").write_text(
        json.dumps({"architecture": "test_resnet", "num_classes": 0, "pretrained_cfg": settings})
    )
    if not find_spec("timm"):
        with pytest.raises(GcmError, match="pip install timm"):
            Backbone(tmp_path, CPU)
        return
    import timm

    model = timm.create_model("test_resnet", num_classes=0).eval()
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    images = torch.rand(2, 3, 40, 40)
    torch.testing.assert_close(Backbone(tmp_path, CPU).extract_features(images), model(images[..., 4:36, 4:36] - 0.5))


def test_backbone_makes_vit_mae_deterministic(directory):
    transformers.ViTMAEModel(transformers.ViTMAEConfig(**VIT_SETTINGS)).save_pretrained(directory)
    backbone = Backbone(directory, CPU)
    images = torch.rand(2, 3, 32, 32)
    first, second = (backbone.compute_features_and_activations(images)[1] for _ in range(2))
    assert first.shape == (2, 1 + 16, 24)  # The class token and every patch.
    assert torch.equal(first, second)


def test_backbone_raises_on_random_features(directory, monkeypatch):
    monkeypatch.setattr(torch.nn.LayerNorm, "forward", lambda self, x: torch.nn.functional.dropout(x))
    with pytest.raises(GcmError, match="different or non-finite features"):
        Backbone(directory, CPU)


@pytest.mark.parametrize(
    ("file_name", "content", "cause"),
    [
        ("preprocessor_config.json", None, "has no preprocessor_config.json"),
        ("preprocessor_config.json", '{"gcm": {"transform": {}}}', "resize_size"),
        ("model.safetensors", None, "model.safetensors"),
        ("model.safetensors", "truncated", "header"),
        ("config.json", '{"model_type": "unheard_of"}', "unheard_of"),
    ],
)
def test_backbone_error_names_the_cause(directory, file_name, content, cause):
    (directory / file_name).unlink()
    if content:
        (directory / file_name).write_text(content)
    with pytest.raises(GcmError, match=cause):
        Backbone(directory, CPU)


def test_backbone_error_does_not_advise_the_failed_name(monkeypatch):
    def raise_wrapped_error(name, **options):
        raise OSError("Can't load the configuration.") from ConnectionError("The host is unreachable.")

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", raise_wrapped_error)
    with pytest.raises(GcmError, match="The host is unreachable") as error:
        Backbone("facebook/dinov2-small", CPU)
    assert str(error.value).count("dinov2-small") == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda path, arrays: path.write_bytes(path.read_bytes()[:40]),
        lambda path, arrays: path.write_bytes(path.read_bytes()[:-4] + np.float32(123).tobytes()),
        lambda path, arrays: save_cached_arrays(path, {"keys": arrays["keys"]}),
        lambda path, arrays: save_cached_arrays(path, arrays | {"features": arrays["features"][:1]}),
        lambda path, arrays: save_cached_arrays(path, arrays | {"features": arrays["features"] * np.nan}),
    ],
    ids=["truncated", "changed value", "missing tensor", "wrong shape", "not finite"],
)
def test_extract_cached_features_rebuilds_a_damaged_cache(directory, damage):
    expected = Backbone(directory, CPU).extract_cached_features(IMAGES)
    (path,) = get_cache_directory().rglob("*.safetensors")
    damage(path, load_cached_arrays(path))
    assert torch.equal(Backbone(directory, CPU).extract_cached_features(IMAGES), expected)


def test_extract_cached_features_skips_an_unwritable_cache(directory, tmp_path, monkeypatch):
    expected = Backbone(directory, CPU).extract_cached_features(IMAGES)
    (tmp_path / "file").touch()
    monkeypatch.setenv("GCM_HOME", str(tmp_path / "file"))
    assert torch.equal(Backbone(directory, CPU).extract_cached_features(IMAGES), expected)
