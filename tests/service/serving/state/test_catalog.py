from hypothesis import given, settings
from hypothesis import strategies as st

from unbait.service.serving.state.catalog import ItemCatalog
from unbait.stream.events.hashing import hash_ids

ITEM_IDS = [f"item{number}" for number in range(40)]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(ITEM_IDS), max_size=60))
def test_row_lookup_is_correct_after_any_sequence_of_registrations_and_removals(toggled_ids):
    catalog, expected_rows = ItemCatalog(), {}
    for item_id in toggled_ids:
        if item_id in expected_rows:
            catalog.free_row(expected_rows.pop(item_id))
        else:
            [expected_rows[item_id]] = catalog.register_items([item_id.encode()])
        assert catalog.get_rows(hash_ids(ITEM_IDS)).tolist() == [
            expected_rows.get(item_id, -1) for item_id in ITEM_IDS
        ]
