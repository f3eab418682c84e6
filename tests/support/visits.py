"""Reads the visit store without an API process."""

import asyncio

from unbait.stream.events.hashing import hash_id
from unbait.stream.repositories.visits.buckets import BUCKET_COUNT
from unbait.stream.repositories.visits.reader import read_visitor


def read_visitor_state(store, user="", session=""):
    async def fetch_values(key_names):
        return store.redis.mget(list(map(store.make_key, key_names)))

    return asyncio.run(read_visitor(fetch_values, hash_id(user), hash_id(session), with_clicks=True))


def read_history(store, user="", session="", item_ids="abcdefgh"):
    """The (item id, kind, amount) of each row of the history, oldest first. Its items are in `item_ids`."""
    history = read_visitor_state(store, user, session).history
    ids_by_key = {hash_id(id): id for id in item_ids}
    rows = [] if history is None else history[["item", "kind", "amount"]].tolist()
    return [(ids_by_key[item], kind, amount) for item, kind, amount in rows]


def find_colliding_ids(count):
    """`count` visitor ids that share a bucket."""
    ids = (
        f"v{number}"
        for number in range(100 * BUCKET_COUNT * count)
        if hash_id(f"v{number}") % BUCKET_COUNT == 0
    )
    return [next(ids) for _ in range(count)]
