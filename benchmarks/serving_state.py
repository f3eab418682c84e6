"""The CPU time and memory of an API process's state for a large catalogue, without Redis or HTTP.

A trained daemon's 10,000 items are copied under new ids, with noise on their vectors so that none are equal.

python -m benchmarks.serving_state [--items N]
"""

import argparse
import gc
import time
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import psutil

from tests.support.waiting import wait_until
from unbait.scoring.model import ITEM_FACTORS, EmbeddingTable
from unbait.scoring.ranking.ranker import RankingOptions
from unbait.service.runtime.memory import reduce_gc_frequency
from unbait.service.serving.state.serving_state import ServingState, list_synchronized_tables
from unbait.stream.events.hashing import hash_ids
from unbait.stream.repositories.models.embeddings import decode_vectors, encode_vectors
from unbait.stream.storage.change_feed import ChangeFeedReader
from unbait.stream.storage.keys import ITEMS, get_counters_table, get_vectors_table

from .figures import print_heading, print_row
from .trained_daemon import start_trained_daemon

SOURCE_ITEM_COUNT = 10_000
COUNTERS = get_counters_table("default")


def read_trained_state():
    """Return a full update, and the name of its table of item vectors."""
    with start_trained_daemon(SOURCE_ITEM_COUNT) as daemon:
        store = daemon.open_store()
        table = get_vectors_table(store.read_checkpoint().served_model.version, ITEMS)
        wait_until(lambda: store.count_rows(table) == SOURCE_ITEM_COUNT, 120)
        return ChangeFeedReader(store, list_synchronized_tables).poll_update(0.1, lambda *_: False), table


def copy_items(update, vector_table, item_count):
    rng, names = np.random.default_rng(0), [b"i%d" % index for index in range(item_count)]
    rows = update.rows | {
        table: dict(zip(names, cycle(update.rows[table].values()), strict=False))
        for table in (ITEMS, COUNTERS)
    }
    source, rows[vector_table] = decode_vectors(update.rows[vector_table]).values, {}
    noise_scales = 0.5 * source.std(axis=0) * (np.arange(source.shape[1]) >= ITEM_FACTORS.start)
    for start in range(0, item_count, len(source)):
        keys = hash_ids([name.decode() for name in names[start : start + len(source)]])
        vectors = source + noise_scales * rng.standard_normal(source.shape, np.float32)
        rows[vector_table] |= encode_vectors(EmbeddingTable(keys, vectors[: len(keys)]))
    return replace(update, rows=rows)


def print_cpu_seconds(name, function):
    start_time = time.process_time()
    function()
    print_row(name, f"{time.process_time() - start_time:.3g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    args = parser.parse_args()
    update = copy_items(*read_trained_state(), args.items)
    changed_rows = dict(islice(update.rows[COUNTERS].items(), 0, None, max(args.items // 1000, 1)))
    change = replace(update, rows={COUNTERS: changed_rows}, is_full_reload=False)
    reduce_gc_frequency()
    state, now, initial_bytes = (
        ServingState(RankingOptions()),
        time.time(),
        psutil.Process().memory_info().rss,
    )

    def rebuild_rankers(update):
        state.install_rankers(state.rebuild_rankers(update, now))

    print_heading(f"{args.items:,} items", "Step", "CPU seconds")
    print_cpu_seconds("Loading profiles and counters", lambda: state.apply_update(update, now))
    print_cpu_seconds("The first rebuild under a model", lambda: rebuild_rankers(update))
    print_cpu_seconds("1,000 changed counters", lambda: state.apply_update(change, now))
    print_cpu_seconds("A later rebuild", lambda: rebuild_rankers(change))
    gc.collect()
    print_row("Resident memory, MB", (psutil.Process().memory_info().rss - initial_bytes) >> 20)


if __name__ == "__main__":
    main()
