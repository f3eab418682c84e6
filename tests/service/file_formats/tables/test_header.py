"""Finding the header row, and the part that each column holds."""

import pytest

pytestmark = pytest.mark.usefixtures("table_parser")

HEADER, ROWS = "item,exposures,clicks\n", "/tides,1000,45\n/reefs,500,15\n"
EXPECTED = {"/tides": (1000, 45), "/reefs": (500, 15)}


def test_column_option_names_columns_that_cannot_be_inferred(run_on_file, rank_totals):
    table = "Land,Seite,Gezeigt,Klicks,Date\nde,/tides,1000,45,Mo\nde,/reefs,500,15,Di\n"
    assert "--column item=HEADER" in run_on_file("rank", table, status=1)
    names = ("item=Seite", "exposures=gezeigt", "clicks=Klicks", "timestamp=")
    options = [argument for name in names for argument in ("--column", name)]
    assert rank_totals(table, *options) == EXPECTED
    assert "1,500 exposures and 60 clicks" in str(run_on_file("doctor", table, *options))
    assert "column for `feed`" in run_on_file("rank", table, *options, "--column", "feed=Kanal", status=1)


def test_two_candidate_item_columns_require_the_column_option(run_on_file, rank_totals):
    table = "page,url,impressions,clicks\nTides,/tides,1000,45\nReefs,/reefs,500,15\n"
    assert "'page' and 'url'" in run_on_file("rank", table, status=1)
    assert rank_totals(table, "--column", "item=url") == EXPECTED
