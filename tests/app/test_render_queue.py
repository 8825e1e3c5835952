import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import render_queue
from render_queue import DeadlineLock, QueuedRenderer

TIMEOUT_SECONDS = 10


class RecordingRenderer:
    def __init__(self):
        self.rendered_names = []

    def render(self, evidence, attributes, prior, boldness):
        self.rendered_names.append(evidence[0])
        return evidence[0], prior, boldness


@pytest.fixture
def lock(monkeypatch):
    monkeypatch.setattr(render_queue, "_render_lock", DeadlineLock())
    return render_queue._render_lock


def wait_for_waiters(lock, count):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while lock.waiter_count < count:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def render_in_order(lock, image_counts):
    """Queues one request per entry of `image_counts` behind the held `lock`, and returns the order of rendering."""
    renderer = RecordingRenderer()
    with ThreadPoolExecutor(len(image_counts)) as pool, lock.acquire(0):
        for waiter_count, (name, image_count) in enumerate(image_counts.items(), 1):
            pool.submit(QueuedRenderer(renderer).render, [name], range(image_count))
            wait_for_waiters(lock, waiter_count)
        assert renderer.rendered_names == []
    return renderer.rendered_names


def test_single_images_overtake_an_earlier_batch(lock):
    assert render_in_order(lock, {"batch": 30, "first": 1, "second": 1}) == ["first", "second", "batch"]


def test_a_batch_past_its_deadline_is_not_overtaken(lock, monkeypatch):
    monkeypatch.setattr(render_queue, "DEADLINE_SECONDS_PER_IMAGE", 1e-6)
    assert render_in_order(lock, {"batch": 30, "single": 1}) == ["batch", "single"]


def test_threads_with_equal_deadlines_hold_the_lock_one_at_a_time(lock):
    exclusive = threading.Lock()

    def hold_lock(_):
        with lock.acquire(1.0):
            is_exclusive = exclusive.acquire(blocking=False)
            time.sleep(0.002)
            exclusive.release()
        return is_exclusive

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(hold_lock, range(24))) == [True] * 24


def test_a_failed_render_releases_the_lock(lock):
    with pytest.raises(AttributeError):
        QueuedRenderer(None).render(["sample"], range(1))
    assert QueuedRenderer(RecordingRenderer()).render(["sample"], range(1), True, 0.5) == ("sample", True, 0.5)
