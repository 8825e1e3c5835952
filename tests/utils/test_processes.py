import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from filelock import FileLock

from gcm.training.jobs import Job
from gcm.utils import processes


def test_is_locked_ignores_concurrent_readers(tmp_path):
    lock_path = tmp_path / "run.lock"
    lock_path.touch()
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(processes.is_locked, [lock_path] * 200))
        with FileLock(lock_path):
            assert all(pool.map(processes.is_locked, [lock_path] * 8))


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, ("3", "3")),
        ({"OMP_NUM_THREADS": "1"}, ("1", "1")),
        ({"OMP_NUM_THREADS": "5,2"}, ("5", "5")),
        ({"OMP_NUM_THREADS": "many", "OPENBLAS_NUM_THREADS": "2"}, ("3", "2")),
    ],
)
def test_submit_respects_the_affinity_and_the_thread_limits(tmp_path, monkeypatch, environment, expected):
    for name in processes.THREAD_COUNT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    monkeypatch.setattr("subprocess.Popen", popen := Mock())
    Job(tmp_path).submit()
    worker_environment = popen.call_args.kwargs["env"]
    assert (worker_environment["OMP_NUM_THREADS"], worker_environment["OPENBLAS_NUM_THREADS"]) == expected


def test_get_cpu_count_respects_the_affinity_mask(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    assert processes.get_cpu_count() == 1
