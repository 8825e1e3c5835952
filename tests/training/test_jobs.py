import pytest

from gcm.errors import GcmError
from gcm.training import progress
from gcm.training.jobs import Job
from gcm.training.run_directory import create_run
from gcm.utils.paths import get_runs_directory
from tests.helpers import build_tiny_digits_config, build_tiny_photos_config, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("empty_directories")]


def create_job(name, config):
    create_run(get_runs_directory() / name, config)
    return Job(get_runs_directory() / name)


def test_submit_queues_a_job_until_the_running_one_stops():
    first = create_job("first", build_tiny_digits_config(classifier_epochs=1000))
    second = create_job("second", build_tiny_digits_config(classifier_epochs=0.3, gcm_epochs=0.3))
    first.submit()
    second.submit()
    try:
        wait_until(lambda: progress.read_history(first.directory))
        assert (first.get_status(), second.get_status()) == ("running", "queued")
        with pytest.raises(GcmError, match="Stop the run"):
            first.delete()
    finally:
        first.stop()
    wait_until(lambda: second.get_status() == "finished")
    assert first.get_status() == "stopped"


def test_get_error_message_returns_the_cause_of_a_crash():
    job = create_job("no data", build_tiny_photos_config())
    job.submit()
    wait_until(lambda: job.get_status() == "failed")
    assert "svhn-subset has no download" in job.get_error_message()


def test_killed_worker_is_reported_and_does_not_block_the_queue():
    killed = create_job("killed", build_tiny_digits_config())
    (killed.directory / progress.STATE_DIRECTORY).mkdir()
    for file_name in ("ticket", "started"):
        (killed.directory / progress.STATE_DIRECTORY / file_name).touch()
    assert killed.get_status() == "failed"
    assert "was killed" in killed.get_error_message()
    later = create_job("later", build_tiny_digits_config())
    later.submit()
    assert later.get_status() == "running"
    later.stop()
    wait_until(lambda: later.get_status() == "stopped")
