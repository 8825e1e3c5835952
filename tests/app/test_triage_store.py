from types import SimpleNamespace

import pytest

import triage_store
from gcm.errors import GcmError
from triage_store import TriageStore


@pytest.fixture
def store(monkeypatch):
    for name, limit in (("MAX_BYTES_PER_VISITOR", 10), ("MAX_VISITORS_BYTES", 20), ("MAX_OWNER_BYTES", 50)):
        monkeypatch.setattr(triage_store, name, limit)
    return TriageStore()


def add_batch(store, browser_id, byte_count):
    batch = SimpleNamespace(estimate_byte_count=lambda model: byte_count)
    return store.add_batch(batch, None, browser_id, is_owner=browser_id == "owner")


def test_store_hides_batch_from_other_browsers(store):
    entry = add_batch(store, "first", 1)
    assert store.find_batch("first", entry.id) is entry
    assert store.find_batch("second", entry.id) is None
    owner_entry = add_batch(store, "owner", 1)
    assert store.list_batches("second") == []
    assert store.list_batches("second", is_owner=True) == [owner_entry]
    assert store.list_batches("first", is_owner=True) == [entry, owner_entry]


def test_full_store_refuses_batches_and_evicts_only_idle_visitors(store):
    owner_entry = add_batch(store, "owner", 45)
    first, second = (add_batch(store, browser_id, 9) for browser_id in ("first", "second"))
    for browser_id, byte_count, message in (("first", 2, "your batches"), ("owner", 6, "your"), ("third", 3, "full")):
        with pytest.raises(GcmError, match=message):
            add_batch(store, browser_id, byte_count)
    for entry in (owner_entry, first):
        entry.access_time -= 2 * triage_store.MIN_IDLE_SECONDS
    add_batch(store, "third", 3)
    assert [store.list_batches(name) for name in ("owner", "first", "second")] == [[owner_entry], [], [second]]
