"""A report's total rows are skipped, and items with such names are kept."""

import pytest

pytestmark = pytest.mark.usefixtures("table_parser")

HEADER, ROWS = "item,exposures,clicks\n", "/tides,1000,45\n/reefs,500,15\n"
EXPECTED = {"/tides": (1000, 45), "/reefs": (500, 15)}


@pytest.mark.parametrize(
    "table",
    [
        HEADER + "Total,1500,60\n" + ROWS,
        HEADER + ",1500,60\n" + ROWS,
        HEADER + "Totals:,9000,70\n" + ROWS + "Grand Total,9000,70\n",
        HEADER + ROWS + "TOTAL,2100,75\n",
        HEADER + ROWS + "Total (2 pages),1490,60\n",
        HEADER + ROWS + "Total,1500,60,4%\n",
        HEADER + ROWS + "Total,,1500,60\n",
        HEADER + ",1500,60,Grand total\n" + ROWS,
        HEADER + ROWS + "NULL,1500,60\n",
        HEADER + "/tides,1000,45\nTotal,1000,45\n/reefs,500,15\nTotal,500,15\nAll,1500,60\n",
        "date,item,exposures,clicks\n2026-01-01,/tides,1000,45\n2026-01-01,/reefs,500,15\nTotal,,1500,60\n",
        "event,item,exposures,clicks\ncounts,/tides,1000,45\ncounts,/reefs,500,15\nTotal,,1500,60\n",
    ],
    ids=range(12),
)
def test_total_row_is_skipped(rank_totals, table):
    assert rank_totals(table) == EXPECTED


def test_item_named_total_is_kept(rank_totals):
    assert rank_totals(HEADER + "total,70,2\n" + ROWS) == EXPECTED | {"total": (70, 2)}
    assert rank_totals(HEADER + "a,10,1\nTotal,700,20\nb,900,30\n")["Total"] == (700, 20)


def test_subtotal_is_skipped_between_items_named_like_totals(rank_totals):
    table = HEADER + "a,10,1\n" * 4 + "Total,40,4\nsum,7,0\n\n,47,4\n"
    assert list(rank_totals(table).items()) == [("a", (40, 4)), ("sum", (7, 0))]
