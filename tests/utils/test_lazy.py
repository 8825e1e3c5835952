import threading
from concurrent.futures import ThreadPoolExecutor

from gcm.utils.lazy import cached_property, locked_cached_property


def test_cached_property_computes_once_and_lets_instances_compute_concurrently():
    barrier = threading.Barrier(2, timeout=10)  # It opens only if both threads are inside the getter.

    class Sample:
        @cached_property
        def arrival_index(self):
            return barrier.wait()

    samples = [Sample(), Sample()]
    with ThreadPoolExecutor(2) as executor:
        indices = list(executor.map(lambda sample: sample.arrival_index, samples))
    assert sorted(indices) == [0, 1]
    assert [sample.arrival_index for sample in samples] == indices


def test_locked_cached_property_computes_once_without_blocking_another_instance():
    barrier = threading.Barrier(2, timeout=10)  # A third computation, or a shared lock, would time out.

    class Owner:
        @locked_cached_property
        def value(self):
            return barrier.wait()

    with ThreadPoolExecutor(6) as executor:
        values = list(executor.map(lambda owner: owner.value, [Owner(), Owner()] * 3))
    assert values in ([0, 1] * 3, [1, 0] * 3)
