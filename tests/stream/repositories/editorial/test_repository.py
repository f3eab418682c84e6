"""The limits and the preconditions of editorial changes."""

import pytest

from unbait.stream.repositories.editorial import audit, overrides
from unbait.stream.repositories.editorial.overrides import ListRules, OverrideRejectedError
from unbait.stream.repositories.editorial.repository import EditorialRepository
from unbait.stream.storage import keys

AUTHOR = audit.AuditAuthor()


@pytest.fixture
def repository(store):
    return EditorialRepository(store, half_life=3600)


def update_controls(repository, item, **changes):
    return repository.update_item_controls(AUTHOR, "default", item, changes, {}, lambda *_: True)


def test_overrides_and_audit_trail_are_bounded(repository, store, monkeypatch):
    monkeypatch.setattr(audit, "MAX_AUDIT_BYTES", 1000)
    monkeypatch.setattr(overrides, "MAX_BOOSTS", 20)
    monkeypatch.setattr(overrides, "MAX_VISIBILITY_OVERRIDES", 20)
    for number in range(20):
        update_controls(repository, f"i{number}", boost=2, hidden=True)
    for change, message in (({"boost": 2}, "20 boosts"), ({"hidden": True}, "20 items")):
        with pytest.raises(OverrideRejectedError, match=message):
            update_controls(repository, "one more", **change)
    entries = repository.read_audit_entries(100, None)
    assert entries[0].item == "i19" and len(entries) < 10
    update_controls(repository, "i0", hidden=False)
    assert store.count_rows(keys.VISIBILITY_OVERRIDES) == 19


def test_repeated_change_adds_no_audit_entry(repository):
    first, repeated, changed = (update_controls(repository, "a", pin=pin).audit_offset for pin in (1, 1, 2))
    assert 0 < first == repeated < changed


def test_list_rules_are_stored_only_over_expected_rules_and_keep_pins(repository, store):
    update_controls(repository, "a", pin=1)
    initial = repository.load_list_rules("default")
    first, second = ListRules(("a=1",), {}, False), ListRules((), {"author": 1}, True)
    assert repository.update_list_rules(AUTHOR, "default", initial, first).value
    assert not repository.update_list_rules(AUTHOR, "default", initial, second).value
    assert repository.load_list_rules("default") == first
    assert overrides.load_feed_rules(store, "default").pins == {"a": 1}
