"""Simulates 30 visitors, each of whom swaps the class of a different image every three seconds for two minutes.

The clients use Streamlit's WebSocket protocol, because 30 browsers would occupy the cores under test.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, urlencode
from urllib.request import urlopen

import numpy as np
import psutil
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import ClientConnection, connect

import gcm
from benchmarks.timing import TableRow, format_durations, monitor_memory
from gcm.analysis.testset_index import TestSetIndex
from scripts.browser import serve_app

HEADER = [
    "30 visitors",
    "swaps",
    "95% within, for each visitor",
    "errors or leaked state",
    "server memory: halfway, at the end",
]
VISITOR_COUNT = 30
PAUSE_SECONDS = 3
DURATION_SECONDS = 120


class Visitor:
    def __init__(self, socket: ClientConnection, url: str, query_parameters: dict[str, str]) -> None:
        self.socket = socket
        self.url = url
        self.query_parameters = query_parameters
        self.button_group_id = self.fragment_id = self.caption = ""
        self.error_count = 0
        self.image_arrival_time = 0.0

    def run_page(self, target: str | None = None) -> None:
        """Returns when the page has run and its images have arrived."""
        request = BackMsg()
        request.rerun_script.query_string = urlencode(self.query_parameters)
        if target:
            request.rerun_script.fragment_id = self.fragment_id
            request.rerun_script.widget_states.widgets.add(id=self.button_group_id).string_array_value.data.append(
                target
            )
        self.socket.send(request.SerializeToString())
        while not (message := ForwardMsg.FromString(self.socket.recv(120, decode=False))).HasField("script_finished"):
            element = message.delta.new_element
            self.error_count += element.HasField("exception") or element.HasField("alert")
            if element.button_group.id.endswith("target_class"):
                self.button_group_id, self.fragment_id = element.button_group.id, message.delta.fragment_id
            if message.HasField("page_info_changed"):
                self.query_parameters = dict(parse_qsl(message.page_info_changed.query_string))
            for image in element.imgs.imgs:
                if image.caption.startswith("Counterfactual:"):
                    self.caption = image.caption
                    urlopen(self.url + image.url).read()
                    self.image_arrival_time = time.perf_counter()


@contextmanager
def connect_visitor(url: str, model: str, sample: str) -> Iterator[Visitor]:
    with connect(f"{url.replace('http', 'ws', 1)}/_stcore/stream", proxy=None, max_size=None) as socket:
        yield Visitor(socket, url, {"model": model, "sample": sample})


def list_sample_ids(model: str, count: int) -> list[str]:
    """Returns the ids of `count` test samples of `model`. They repeat if fewer are available."""
    test_set = TestSetIndex(gcm.load(model))
    return [
        test_set.sample_ids[index] for index in np.resize(test_set.filter_available(test_set.find_indices()), count)
    ]


def simulate_visitor(
    url: str, model: str, classes: list[str], visitor_index: int, sample: str
) -> tuple[list[float], int]:
    time.sleep(visitor_index * PAUSE_SECONDS / VISITOR_COUNT)
    with connect_visitor(url, model, sample) as visitor:
        durations: list[float] = []
        visitor.run_page()
        for step in range(DURATION_SECONDS // PAUSE_SECONDS):
            time.sleep(max(0, PAUSE_SECONDS - (durations[-1] if durations else 0)))
            target = classes[(visitor_index + step) % len(classes)]
            start = time.perf_counter()
            visitor.run_page(target)
            durations.append(time.perf_counter() - start)
            has_expected_url = visitor.query_parameters == {"model": model, "sample": sample, "target": target}
            visitor.error_count += not (has_expected_url and f"**{target}**" in visitor.caption)
        return durations, visitor.error_count


def run_benchmark(temporary_directory: Path) -> Iterator[TableRow]:
    """Uses `cifar10`, whose images are the slowest to render."""
    sample_ids = list_sample_ids("cifar10", VISITOR_COUNT)
    classes = gcm.load("cifar10").classes
    with serve_app() as url, ThreadPoolExecutor(VISITOR_COUNT) as pool:
        server = next(child for child in psutil.Process().children() if "streamlit" in child.cmdline())
        with monitor_memory(server) as memory:
            results = list(
                pool.map(partial(simulate_visitor, url, "cifar10", classes), range(VISITOR_COUNT), sample_ids)
            )
    memory_gigabytes = np.array(memory.readings) / 1e9
    error_count = sum(error_count for _, error_count in results)
    memory_text = f"{memory_gigabytes[len(memory_gigabytes) // 2]:.2f}, {memory_gigabytes[-1]:.2f} GB"
    yield [
        "`cifar10`",
        f"{sum(len(durations) for durations, _ in results):,}",
        format_durations([float(np.quantile(durations, 0.95)) for durations, _ in results]),
        str(error_count),
        memory_text,
    ]
