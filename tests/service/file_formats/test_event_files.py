"""Files as people, spreadsheets and warehouses save them."""

import gzip

import pytest

from tests.support.events import (
    encode_events,
    make_counts,
)

pytestmark = pytest.mark.usefixtures("table_parser")

HEADER, ROWS = "item,exposures,clicks\n", "/tides,1000,45\n/reefs,500,15\n"
EXPECTED = {"/tides": (1000, 45), "/reefs": (500, 15)}
CLEAN_TABLE = "item,exposures,clicks\nthin,50,1\nsûre,10000,100\n"


def format_lines(events):
    return b"\n".join(encode_events(events)).decode()


@pytest.mark.parametrize(
    "table",
    [
        "Top pages,Clicks,Impressions,CTR,Position\n/tides,45,1000,4.5%,8.125\n/reefs,15,500,3%,12.4\n",
        "Product-ID,Title,Impr.,Link clicks,Seconds\n/tides,A,1000,45,n/a\n/reefs,B,500,15,1.2.3\n",
        "Seite,Impressions,Clicks\n" + ROWS,
        "item,exposures,clicks,time,day\n/tides,1000,45,00:01:23,Mo\n/reefs,500,15,00:00:41,Di\n",
        "```csv\n" + HEADER + ",-,-\n" + ROWS + "```\n",
        "| item | exposures | clicks |\n|---|--:|--:|\n| /tides | 1000 | 45 |\n| /reefs | 500 | 15 |\n",
        "item;exposures;clicks\n/tides;1.000;45\n/reefs;500;15\n",
        "item,exposures,clicks,satisfied,feed,timestamp\n/tides,1000,45,\\N,NULL,\\N\n/reefs,500,15,NA,,NaN\n",
        "```json\n// export\n"
        + format_lines(make_counts(n, *c) for n, c in EXPECTED.items())[:-1]
        + ",}\n```",
    ],
    ids=range(9),
)
def test_export_gives_the_same_totals(rank_totals, table):
    assert rank_totals(table) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_TABLE.encode("utf-8-sig"),
        CLEAN_TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(CLEAN_TABLE.encode()),
        CLEAN_TABLE.replace("\n", "\r"),
        "sep=;\nWeekly report;;\n\nItem;Impressions;Clicks \n;;\nthin;50;1\n\nsûre;10 000;100\n",
        'clicks, note, item, exposures\n1,, thin, 50.0\n100,"a, b", sûre,"10,000"\n101,,Total,10050\n',
        "item,exposures,clicks\nthin,50,1\nsûre,4000,40\nitem,exposures,clicks\nsûre,6000,60",
    ],
    ids=range(7),
)
def test_saved_variant_ranks_like_the_clean_table(run_on_file, content):
    assert run_on_file("rank", content) == run_on_file("rank", CLEAN_TABLE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN_TABLE.replace("10000", "10.000"), "line 3: exposures 10.000 could be"),
        (CLEAN_TABLE.replace("10000", "10,000"), "line 3 has more cells"),
        (CLEAN_TABLE.replace("50", "-50"), "line 2"),
        (CLEAN_TABLE.replace("50", "many"), "exposures"),
        (CLEAN_TABLE.replace("thin", "1.57963E+17"), "rounded"),
        (CLEAN_TABLE.replace("clicks", "taps"), "`clicks`"),
        (CLEAN_TABLE.encode("cp1252"), "UTF-8"),
        (gzip.compress(CLEAN_TABLE.encode())[:-12], "truncated"),
        (b"PK\x03\x04", "workbook"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_ambiguous_or_corrupt_table_error_names_the_cause(run_on_file, content, cause):
    assert cause in run_on_file("rank", content, status=1)
