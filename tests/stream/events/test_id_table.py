from hypothesis import given
from hypothesis import strategies as st

from unbait.stream.events.hashing import hash_ids
from unbait.stream.events.id_table import IdTable


@given(st.lists(st.lists(st.text(max_size=3))))
def test_every_id_is_found_between_additions(batches):
    id_table, added_ids = IdTable(), []
    for ids in batches:
        id_table.add(hash_ids(ids), ids)
        added_ids += ids
        assert id_table.get_ids(hash_ids(added_ids)) == added_ids
