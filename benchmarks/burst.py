"""Times ten visitors who open new `cifar10` samples at the same moment, and an `mnist` visitor meanwhile."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.concurrent_users import connect_visitor, list_sample_ids
from benchmarks.timing import TableRow, format_durations, measure_seconds
from scripts.browser import serve_app

HEADER = ["opening a new sample", "alone", "during the burst"]
VISITOR_COUNT = 10
REPEAT_COUNT = 5
MAX_DIGIT_VISITS_PER_BURST = 5


def time_visit(url: str, model: str, sample: str) -> tuple[float, float]:
    """Returns the seconds until the large image has arrived, and until the whole page has."""
    with connect_visitor(url, model, sample) as visitor:
        start = time.perf_counter()
        page_seconds = measure_seconds(visitor.run_page)
        return visitor.image_arrival_time - start, page_seconds


def run_benchmark(temporary_directory: Path) -> Iterator[TableRow]:
    photo_ids = list_sample_ids("cifar10", 1 + REPEAT_COUNT * (1 + VISITOR_COUNT))
    digit_ids = list_sample_ids("mnist", 1 + REPEAT_COUNT * (1 + MAX_DIGIT_VISITS_PER_BURST))
    slowest_photos = []
    digits_in_burst = []
    with serve_app() as url, ThreadPoolExecutor(VISITOR_COUNT) as pool:
        visit_photo = partial(time_visit, url, "cifar10")
        visit_digit = partial(time_visit, url, "mnist")
        visit_photo(photo_ids.pop())  # The first visit loads the model.
        visit_digit(digit_ids.pop())
        time.sleep(6)  # The app imports its other modules in the background.
        photos_alone = np.array([visit_photo(photo_ids.pop()) for _ in range(REPEAT_COUNT)])
        digits_alone = [visit_digit(digit_ids.pop())[1] for _ in range(REPEAT_COUNT)]
        for _ in range(REPEAT_COUNT):
            futures = [pool.submit(visit_photo, photo_ids.pop()) for _ in range(VISITOR_COUNT)]
            digits_in_burst += [
                visit_digit(digit_ids.pop())[1]
                for _ in range(MAX_DIGIT_VISITS_PER_BURST)
                if not all(future.done() for future in futures)
            ]
            slowest_photos.append(np.max([future.result() for future in futures], 0))
    for index, title in enumerate(("its large image", "the whole page")):
        yield [
            f"`cifar10`, {title}; in the burst, the slowest of {VISITOR_COUNT}",
            format_durations(photos_alone[:, index].tolist()),
            format_durations([durations[index] for durations in slowest_photos]),
        ]
    yield ["`mnist`, the whole page", format_durations(digits_alone), format_durations(digits_in_burst)]
