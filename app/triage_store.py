"""Keeps Triage batches in the server's memory, where no other visitor can open them."""

import secrets
import threading
import time
from dataclasses import dataclass, field

import streamlit as st

from gcm.analysis.triage.batch import TriageBatch
from gcm.errors import GcmError
from gcm.inference.recognizer import Recognizer

# The owner's batches and the visitors' have separate budgets, so that visitors cannot displace the owner's.
MAX_OWNER_BYTES = 8 * 10**9
MAX_VISITORS_BYTES = 1500 * 10**6
MAX_BYTES_PER_VISITOR = 500 * 10**6
MAX_BATCHES_PER_BROWSER = 20
MIN_IDLE_SECONDS = 3600  # A visitor's batch that was used more recently is never evicted.


@dataclass(eq=False)
class StoredBatch:
    id: str
    batch: TriageBatch
    browser_id: str
    is_owner: bool
    access_time: float = field(default_factory=time.monotonic)
    reserved_byte_count: int = 0
    selected_indices: set[int] = field(default_factory=set)  # The files whose checkboxes are checked.
    selection_version: int = 0  # It is incremented when the server changes the selection.
    opened_index: int | None = None  # The file that was last opened in Explore.


class TriageStore:
    """When it is full, it evicts visitors' idle batches, and otherwise refuses new work."""

    def __init__(self) -> None:
        self._entries: list[StoredBatch] = []
        self._lock = threading.RLock()

    def list_batches(self, browser_id: str, is_owner: bool = False) -> list[StoredBatch]:
        """Returns the batches of `browser_id`, oldest first. The owner also gets those from their other browsers."""
        with self._lock:
            return [entry for entry in self._entries if entry.browser_id == browser_id or (is_owner and entry.is_owner)]

    def find_batch(self, browser_id: str, batch_id: str, is_owner: bool = False) -> StoredBatch | None:
        """Returns the batch `batch_id` if `list_batches` has it, and marks it as used."""
        entry = next((entry for entry in self.list_batches(browser_id, is_owner) if entry.id == batch_id), None)
        if entry:
            entry.access_time = time.monotonic()
        return entry

    def add_batch(
        self, batch: TriageBatch, model: Recognizer, browser_id: str, is_owner: bool, batch_id: str | None = None
    ) -> StoredBatch:
        """Stores `batch`, or raises `GcmError` if it does not fit together with the results of `model`."""
        entry = StoredBatch(batch_id or secrets.token_hex(4), batch, browser_id, is_owner)
        with self._lock:
            if len(self.list_batches(browser_id)) >= MAX_BATCHES_PER_BROWSER:
                raise GcmError(f"You have {MAX_BATCHES_PER_BROWSER} batches, which is the limit; delete one first.")
            self.reserve_memory(entry, model)
            self._entries.append(entry)
        return entry

    def delete_batch(self, entry: StoredBatch) -> None:
        with self._lock:
            self._entries = [other for other in self._entries if other is not entry]

    def reserve_memory(self, entry: StoredBatch, model: Recognizer) -> None:
        """Raises `GcmError` unless `entry` fits in its budgets with the results of `model`."""
        with self._lock:
            others = [other for other in self._entries if other is not entry and other.is_owner == entry.is_owner]
            byte_count = entry.batch.estimate_byte_count(model)
            own_entries = [other for other in others if entry.is_owner or other.browser_id == entry.browser_id]
            own_byte_count = byte_count + _sum_bytes(own_entries)
            max_bytes = MAX_OWNER_BYTES if entry.is_owner else MAX_BYTES_PER_VISITOR
            if own_byte_count > max_bytes:
                raise GcmError(
                    f"With this model, your batches would take {own_byte_count / 1e6:,.0f} MB of memory, over the "
                    f"limit of {max_bytes / 1e6:,.0f} MB. Delete a batch, or use fewer files."
                )
            others.sort(key=lambda other: other.access_time)
            while not entry.is_owner and byte_count + _sum_bytes(others) > MAX_VISITORS_BYTES:
                if time.monotonic() - others[0].access_time < MIN_IDLE_SECONDS:
                    raise GcmError("The server's memory for visitors' batches is full. Try again later.")
                self.delete_batch(others.pop(0))
            entry.reserved_byte_count = byte_count


def _sum_bytes(entries: list[StoredBatch]) -> int:
    return sum(entry.reserved_byte_count for entry in entries)


@st.cache_resource(show_spinner=False)
def get_store() -> TriageStore:
    return TriageStore()
