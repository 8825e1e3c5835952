"""A batch of files with a user's tags, and the cached results of the models that last scored it."""

import threading
from collections.abc import Callable, Hashable, Iterable
from functools import cache

from gcm.analysis.testset_index import TestSetIndex
from gcm.analysis.triage.files import BatchFile
from gcm.analysis.triage.results import TAG_SEPARATOR, TriageResults
from gcm.analysis.triage.scoring import OBJECT_BYTES_PER_FILE, BatchScorer, estimate_bytes_per_file, get_weights_key
from gcm.data.names import normalize_name
from gcm.errors import GcmError
from gcm.inference.recognizer import Recognizer

MAX_CACHED_MODELS = 2
MAX_TAG_LENGTH = 40
MAX_DISTINCT_TAGS = 30


class TriageBatch:
    """Tags belong to files, so they are independent of the model. Several threads may use one batch."""

    def __init__(self, title: str, files: list[BatchFile], content_byte_count: int = 0) -> None:
        """`content_byte_count` is the size of the file contents that are held in memory."""
        self.title = title
        self.files = files
        self.tags: dict[int, frozenset[str]] = {}  # By file index. It is replaced, never modified.
        self._content_byte_count = content_byte_count
        self._scoring_lock = threading.Lock()
        self._tag_lock = threading.Lock()
        # By weights key. The most recently used scorer is last.
        self._scorers: dict[Hashable, BatchScorer] = {}
        self._results: dict[Hashable, TriageResults] = {}
        self._bytes_per_file: dict[Hashable, int] = {}

    def estimate_byte_count(self, model: Recognizer) -> int:
        """Returns the memory that the batch will hold once `model` has scored it."""
        sizes = dict(self._bytes_per_file)
        sizes.setdefault(get_weights_key(model), estimate_bytes_per_file(model))
        bytes_per_file = OBJECT_BYTES_PER_FILE + sum(list(sizes.values())[-MAX_CACHED_MODELS:])
        return self._content_byte_count + len(self.files) * bytes_per_file

    def compute_results(
        self, test_set: TestSetIndex, on_progress: Callable[[int], object] = lambda scored_count: None
    ) -> TriageResults:
        """Returns the results of `test_set.model` at its threshold, and scores only the files that need it.

        `on_progress` gets the number of scored files between steps. If it raises, the next call resumes there.
        """
        model = test_set.model
        key = get_weights_key(model)
        with self._scoring_lock:
            scorer = self._select_scorer(key, model)
            if key not in self._results:
                on_progress(scorer.scored_count)
                while scorer.pending_indices:
                    scorer.score_next_files(model)
                    on_progress(scorer.scored_count)
                self._results[key] = TriageResults.from_scorer(scorer, model, test_set.scores)
            return self._results[key]

    def list_tags(self) -> list[str]:
        return sorted({tag for tags in self.tags.values() for tag in tags})

    def add_tag(self, indices: Iterable[int], tag: str) -> None:
        """Adds `tag` to the files at `indices`. Raises `GcmError` if it is invalid."""
        tag = normalize_name(tag)
        if not 0 < len(tag) <= MAX_TAG_LENGTH or TAG_SEPARATOR in tag or not tag.isprintable():
            raise GcmError(f"A tag must have 1 to {MAX_TAG_LENGTH} printable characters, and no '{TAG_SEPARATOR}'.")
        if len({*self.list_tags(), tag}) > MAX_DISTINCT_TAGS:
            raise GcmError(f"A batch can have at most {MAX_DISTINCT_TAGS} distinct tags; remove one first.")
        self._update_tags(indices, lambda tags: tags | {tag})

    def remove_tag(self, indices: Iterable[int], tag: str) -> None:
        self._update_tags(indices, lambda tags: tags - {tag})

    def _update_tags(self, indices: Iterable[int], update: Callable[[frozenset[str]], frozenset[str]]) -> None:
        update = cache(update)  # Files with equal tags share one set.
        with self._tag_lock:
            self.tags = self.tags | {index: update(self.tags.get(index, frozenset())) for index in indices}

    def _select_scorer(self, key: Hashable, model: Recognizer) -> BatchScorer:
        """Returns the scorer of `key` at the threshold of `model`, and discards outdated and surplus results."""
        scorer = self._scorers.pop(key) if key in self._scorers else BatchScorer(self.files, model.threshold)
        self._scorers[key] = scorer
        self._bytes_per_file[key] = self._bytes_per_file.pop(key, estimate_bytes_per_file(model))
        if scorer.threshold != model.threshold:
            self._results.pop(key, None)
            scorer.set_threshold(model.threshold)
        for old_key in list(self._scorers)[:-MAX_CACHED_MODELS]:
            del self._scorers[old_key], self._bytes_per_file[old_key]
            self._results.pop(old_key, None)
        return scorer
