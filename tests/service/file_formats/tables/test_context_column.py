import io
import json

import pytest

from unbait.service.file_formats.tables import reader

TABLE = (
    """event,item,context
item,a,politics
impression,a,device:phone|url:https://a.example/b
impression,a,
"""
    + 'impression,a,"{""device"":""tv""}"\n' * 300
)


@pytest.mark.parametrize("is_columnar", [False, True])
def test_context_cell_is_json_or_pairs_and_a_field_on_an_item_row(is_columnar, monkeypatch):
    if is_columnar:
        monkeypatch.setattr(reader, "MIN_COLUMNAR_CHARACTERS", 1)
    pages = reader.read_table_pages(io.StringIO(TABLE))
    item, *impressions = [json.loads(record) for page in pages for record in page.records]
    assert item["fields"] == {"context": "politics"}
    assert [event.get("context") for event in impressions] == [
        {"device": "phone", "url": "https://a.example/b"},
        None,
        *[{"device": "tv"}] * 300,
    ]
