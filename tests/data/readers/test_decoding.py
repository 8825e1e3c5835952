import time

import pytest

from gcm.data.preprocessing import Preprocessor
from gcm.data.readers import decoding
from gcm.utils.cancellation import cancellation_scope
from tests.data.helpers import load_path, write_npz
from tests.helpers import generate_colored_noise


def test_load_dataset_stops_decoding_when_canceled(tmp_path, empty_directories, monkeypatch):
    labels = [0, 1] * 100
    path = write_npz(tmp_path / "d", x=generate_colored_noise(labels), y=labels)
    decoded_images = []
    preprocess = Preprocessor.__call__

    def preprocess_slowly(preprocessor, image):
        time.sleep(0.01)
        decoded_images.append(image)
        return preprocess(preprocessor, image)

    def raise_after_first_image():
        if decoded_images:
            raise InterruptedError

    monkeypatch.setattr(decoding, "MAX_THREAD_COUNT", 1)
    monkeypatch.setattr(Preprocessor, "__call__", preprocess_slowly)
    with cancellation_scope(raise_after_first_image), pytest.raises(InterruptedError):
        load_path(path)
    assert len(decoded_images) < len(labels) / 2
