"""Erases a user: their profile, their histories and their vectors, and those of their joined sessions."""

import numpy as np

from unbait.scoring.arrays import Floats, Keys, Records
from unbait.stream.events import limits
from unbait.stream.events.hashing import encode_keys, hash_ids
from unbait.stream.repositories.counts.history_erasure import erase_user_history
from unbait.stream.repositories.visits.buckets import EXPOSURES, JOINS, RESPONSES
from unbait.stream.repositories.visits.deletion import delete_visitor_rows, read_joined_sessions
from unbait.stream.repositories.warm_start import erase_warm_start_users
from unbait.stream.storage.keys import ERASED, MODELS, USERS, get_vectors_table
from unbait.stream.storage.store import Store, Transaction


def erase_user(store: Store, user: str) -> int:
    """Erase `user`, who may be a session, and the sessions that are joined to them.

    Only the ids' hashes remain, with a cutoff time, so that older events cannot recreate them. Returns the
    value of `profiles.erasure_count` from which the erasure is visible.
    """
    user_keys = hash_ids([user])

    def delete_user(transaction: Transaction) -> tuple[int, float, Keys]:
        checkpoint = transaction.checkpoint
        visitor_keys = np.append(user_keys, read_joined_sessions(store, int(user_keys[0])))
        row_names = encode_keys(visitor_keys)
        # Timestamps from a fast clock are accepted up to a limit, so an older event can be dated that late.
        cutoff_time = transaction.now + limits.MAX_CLOCK_SKEW_SECONDS
        checkpoint.profiles.erasure_count += 1
        transaction.put_rows(ERASED, dict.fromkeys(row_names, str(cutoff_time).encode()))
        transaction.delete_rows(USERS, [user.encode()])
        staged_version = checkpoint.training.started_count
        for version in {staged_version, *(int(name) for name, _ in store.scan_rows(MODELS))}:
            transaction.delete_rows(get_vectors_table(version, USERS), row_names)
        delete_visitor_rows(transaction, (EXPOSURES, RESPONSES), visitor_keys)
        erase_warm_start_users(transaction, visitor_keys)
        return checkpoint.profiles.erasure_count, cutoff_time, visitor_keys

    erasure_count, cutoff_time, visitor_keys = store.run_transaction(delete_user)
    erase_user_history(store, visitor_keys, cutoff_time)
    # The joins are deleted last, so that an interrupted erasure still finds the sessions when it is repeated.
    if len(visitor_keys) > 1:
        store.run_transaction(lambda transaction: delete_visitor_rows(transaction, [JOINS], user_keys))
    return erasure_count


def read_erasure_times(store: Store, user_keys: Keys) -> Floats:
    """For each of `user_keys`, the Unix time up to which that user's events are erased, or −1."""
    unique_keys, inverse = np.unique(user_keys, return_inverse=True)
    return np.array([float(value or -1) for value in store.read_rows(ERASED, encode_keys(unique_keys))])[
        inverse
    ]


def drop_erased_facts(transaction: Transaction, facts: Records) -> Records:
    """`facts` without those that precede their user's erasure."""
    if not transaction.checkpoint.profiles.erasure_count:
        return facts
    return facts.compress(facts["time"] > read_erasure_times(transaction.store, facts["user"]))


def drop_erased_joins(transaction: Transaction, joins: Records) -> Records:
    """The SESSION_JOIN rows `joins`, without those that precede the erasure of their user or session."""
    if not (len(joins) and transaction.checkpoint.profiles.erasure_count):
        return joins
    user_times, session_times = (
        read_erasure_times(transaction.store, joins[name]) for name in ("user", "session")
    )
    return joins.compress(joins["time"] > np.maximum(user_times, session_times))
