"""Scores a log's test exposures with unbait at its default settings."""

from itertools import batched, groupby

import numpy as np

from unbait.evaluation.in_memory.service import InMemoryService, ListRequest
from unbait.stream.events.hashing import hash_ids
from unbait.stream.events.schema import ImpressionEvent, InteractionEvent, ItemEvent

BATCH_EXPOSURES = 50_000


def score_with_unbait(log):
    """Train once on the training exposures, and return the score of each test exposure."""
    service, start_time = InMemoryService(), float(log["time"][0])
    fields_by_id = zip(log.item_ids, log.item_fields, strict=True)
    service.add_events([ItemEvent(item=id, fields=fields) for id, fields in fields_by_id], start_time)
    training, test = log.exposures.partition_by("is_test")
    for rows in batched(training.iter_rows(named=True), BATCH_EXPOSURES, strict=False):
        service.add_events(_generate_events(log, rows), rows[-1]["time"])
    if not (outcome := service.train_model()).promoted:
        print(f"unbait has no model: {outcome.reason}")

    item_keys, visitor_keys = hash_ids(log.item_ids)[test["item"]], hash_ids(log.visitor_ids).tolist()
    scores = np.zeros(len(test))
    # All requests of one step are scored before any outcome of that step is added.
    rows = test.with_row_index().iter_rows(named=True)
    for _, step in groupby(rows, lambda row: log.is_sequential and row["time"]):
        step_rows = sorted(step, key=lambda row: row["visitor"])
        for visitor, visitor_rows in groupby(step_rows, lambda row: row["visitor"]):
            indexes = [row["index"] for row in visitor_rows]
            scores[indexes] = service.score_items(item_keys[indexes], ListRequest(visitor_keys[visitor]))
        if log.is_sequential:
            service.add_events(_generate_events(log, step_rows), step_rows[0]["time"])
    return scores


def _generate_events(log, rows):
    for row in rows:
        common = {"item": log.item_ids[row["item"]], "user": log.visitor_ids[row["visitor"]]}
        common |= {"ranking": f"list{row['list']}", "timestamp": row["time"]}
        yield ImpressionEvent(position=row["position"] or None, **common)
        if row["click"]:
            yield InteractionEvent(type="click", **common)
        if row["reward"] and log.has_satisfaction:
            yield InteractionEvent(type="complete", **common)
