"""Keeps what is known of each user after their events have left the training data.

A user's row holds the `Evidence` of all their events for their factors. An update adds to it. A cold start
has other factors, so it converts the evidence by least squares over the items that both models know.
"""

from dataclasses import replace

import numpy as np

from unbait.models.network.sparse import to_numpy
from unbait.models.network.state import UserEvidence, extract_user_evidence
from unbait.scoring.arrays import Floats, Keys, Mask, Records
from unbait.scoring.facts import FLAG_SESSION, has_flag
from unbait.scoring.model import GATE_LOGIT, EmbeddingTable, ModelArtifact, find_key_indexes, to_storage_dtype
from unbait.scoring.statistics.logistic import sigmoid

from .candidate import ModelCandidate
from .context import TrainingContext

MAX_PRECISION = 200.0
"""A user's evidence is scaled down to this many times the prior's precision, so that tastes can change."""
RIDGE = 1e-4
"""Regularizes a change of basis, as a share of the mean squared factor."""
MAX_BASIS_ITEMS = 20_000


def get_user_evidence(rows: Records, keys: Keys) -> UserEvidence:
    """Return the evidence in `rows` for each of `keys`, and zeros for a missing one."""
    selected, rank = _select_rows(rows, keys), rows["target"].shape[1]
    hessian = _unpack(selected["hessian"].astype(np.float32), rank)
    return UserEvidence(selected["biases"].copy(), hessian, selected["target"].astype(np.float32))


def remember_users(
    context: TrainingContext,
    candidate: ModelCandidate,
    model: ModelArtifact,
    incumbent: ModelArtifact | None,
    past_rows: Records | None,
) -> tuple[EmbeddingTable, Records]:
    """Return the vectors and rows of the users in `model`, and of the `incumbent`'s users that it lacks.

    `past_rows` are the incumbent's, if known. A cold start replaces the examples of the candidate's network.
    """
    network, dataset = candidate.network, context.dataset
    variance = float(network.user_factors.group_variance[-1])
    evidence, vectors = extract_user_evidence(network), model.users.values.copy()
    rows = _describe_users(context, _create_row_dtype(network.rank))
    if incumbent is None or not incumbent.users.keys.size:
        incumbent = replace(model, users=EmbeddingTable(model.users.keys[:0], vectors[:0]))
    past_rows, past_users = rows[:0] if past_rows is None else past_rows, incumbent.users

    if context.past:
        is_active = (rows["outcome_count"] > 0) | (rows["user"] == 0)
        rows["outcome_count"] += _select_rows(past_rows, rows["user"])["outcome_count"]
    else:
        is_active = np.ones(len(rows), bool)
        past_users, past_rows = _change_basis(incumbent, past_rows, model, rows.dtype)
        is_expired = _restore_expired_evidence(context, candidate, incumbent, past_rows, rows, evidence)
        profile = vectors[is_expired[1:], network.rank :] / candidate.personalization
        precision = evidence.hessian[is_expired] + np.eye(network.rank) / variance
        factors = np.linalg.solve(precision, (evidence.target[is_expired] + profile / variance)[..., None])
        vectors[is_expired[1:], : network.rank] = candidate.personalization * factors[..., 0]

    precisions = evidence.hessian.diagonal(axis1=1, axis2=2).max(axis=1, keepdims=True) * variance
    scale = MAX_PRECISION / np.maximum(precisions, MAX_PRECISION)
    rows["biases"], rows["target"] = evidence.biases, to_storage_dtype(scale * evidence.target)
    rows["hessian"] = to_storage_dtype(scale * _pack(evidence.hessian))
    active_users = EmbeddingTable(dataset.user_keys[1:][is_active[1:]], vectors[is_active[1:]])
    return _add_absent_users(active_users, rows[is_active], past_users, past_rows, context.options.max_users)


def _create_row_dtype(rank: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("user", "<u8"),
            ("last_time", "<f8"),
            ("outcome_count", "<f4"),
            ("is_session", "?"),
            ("biases", "<f4", (2, 2)),
            ("hessian", "<f2", (rank * (rank + 1) // 2,)),  # packed
            ("target", "<f2", (rank,)),
        ]
    )


def _describe_users(context: TrainingContext, dtype: np.dtype[np.void]) -> Records:
    """Return a row without evidence for each user of the dataset, from the outcomes that are new."""
    dataset = context.dataset
    outcomes, index = dataset.outcomes[dataset.first_new :], dataset.user_index[dataset.first_new :]
    rows = np.zeros(len(dataset.user_keys), dtype)
    rows["user"], rows["outcome_count"] = dataset.user_keys, np.bincount(index, minlength=len(rows))
    rows["last_time"][index], rows["is_session"][index] = outcomes["time"], has_flag(outcomes, FLAG_SESSION)
    return rows


def _restore_expired_evidence(
    context: TrainingContext,
    candidate: ModelCandidate,
    incumbent: ModelArtifact,
    past_rows: Records,
    rows: Records,
    evidence: UserEvidence,
) -> Mask:
    """Return which users have events that left the data, and restore their `evidence` and `rows` in place.

    Such a user gets the past evidence plus that of the events after the `incumbent`, so each counts once.
    """
    dataset, network = context.dataset, candidate.network
    first_new = int(np.searchsorted(dataset.outcomes["time"], incumbent.trained_until, side="right"))
    retained_count = np.bincount(dataset.user_index[:first_new], minlength=len(rows))
    expired_count = _select_rows(past_rows, dataset.user_keys)["outcome_count"] - retained_count
    is_expired: Mask = (expired_count > 0) & (dataset.user_keys != 0)
    if is_expired.any():
        rows["outcome_count"][is_expired] += expired_count[is_expired]
        network.set_examples(context.build_examples(slice(first_new, None)))
        gradient, packed = (to_numpy(values)[is_expired] for values in network.compute_user_derivatives())
        hessian, factors = _unpack(packed, network.rank), to_numpy(network.user_factors.value)[is_expired]
        past = get_user_evidence(past_rows, dataset.user_keys[is_expired])
        evidence.hessian[is_expired] = past.hessian + hessian
        evidence.target[is_expired] = past.target + np.matvec(hessian, factors) - gradient
    return is_expired


def _change_basis(
    old: ModelArtifact, rows: Records, new: ModelArtifact, dtype: np.dtype[np.void]
) -> tuple[EmbeddingTable, Records]:
    """Return the user vectors of `old` and their `rows`, for the item factors of `new`.

    The vectors keep only the part learned from events. The profile's part is for the new encoder to add.
    """
    shared_keys = np.intersect1d(old.items.keys, new.items.keys)[:MAX_BASIS_ITEMS]
    old_factors, new_factors = (_stack_item_factors(model, shared_keys) for model in (old, new))
    learned = old.users.values[:, : old.rank] - old.users.values[:, old.rank : 2 * old.rank]
    vectors = np.pad(learned @ _fit_linear_map(new_factors, old_factors).T, ((0, 0), (0, new.rank)))

    to_old = _fit_linear_map(old_factors, new_factors)
    packed_units = _unpack(np.eye(old.rank * (old.rank + 1) // 2, dtype=np.float32), old.rank)
    converted = np.zeros(len(rows), dtype)
    for name in ("user", "last_time", "outcome_count", "is_session", "biases"):
        converted[name] = rows[name]
    if len(rows):
        converted["hessian"] = to_storage_dtype(rows["hessian"] @ _pack(to_old.T @ packed_units @ to_old))
        converted["target"] = to_storage_dtype(rows["target"] @ to_old)
    return EmbeddingTable(old.users.keys, vectors), converted


def _stack_item_factors(model: ModelArtifact, keys: Keys) -> Floats:
    """Return the centered factors of the click logit and of satisfaction for the item `keys`, one a row."""
    factors = model.items.get_rows(keys, model.reference)[:, model.factor_columns]
    factors -= factors.sum(axis=0) / max(len(keys), 1)
    factors[:, : model.rank] *= sigmoid(model.reference[GATE_LOGIT])
    return factors.reshape(-1, 3, model.rank)[:, ::2].reshape(-1, model.rank).astype(float)


def _fit_linear_map(inputs: Floats, outputs: Floats) -> Floats:
    """Return the matrix M for which `inputs` @ M is nearest to `outputs`."""
    gram = inputs.T @ inputs
    ridge = RIDGE * (gram.trace() + np.square(outputs).sum()) / len(gram) + 1e-12
    return np.linalg.solve(gram + ridge * np.eye(len(gram)), inputs.T @ outputs).astype(np.float32)


def _add_absent_users(
    users: EmbeddingTable, rows: Records, past_users: EmbeddingTable, past_rows: Records, max_users: int
) -> tuple[EmbeddingTable, Records]:
    """Append the past users that `users` lacks and that have learned factors, up to `max_users` in all."""
    factors, profile = np.hsplit(past_users.values, 2)
    absent = np.flatnonzero(~np.isin(past_users.keys, users.keys) & (factors != profile).any(axis=1))
    absent_rows = _select_rows(past_rows, past_users.keys[absent])
    kept = np.lexsort((-absent_rows["last_time"], absent_rows["is_session"]))[
        : max(max_users - len(users.keys), 0)
    ]
    keys, values = past_users.keys[absent[kept]], past_users.values[absent[kept]]
    all_users = EmbeddingTable(np.append(users.keys, keys), np.vstack([users.values, values]))
    return all_users, np.concatenate([rows, absent_rows.take(kept)])


def _select_rows(rows: Records, keys: Keys) -> Records:
    """Return the row of each of `keys`, or an empty one."""
    indexes, selected = find_key_indexes(rows["user"], keys), np.zeros(len(keys), rows.dtype)
    selected[indexes >= 0] = rows.take(indexes[indexes >= 0])
    selected["user"] = keys
    return selected


def _pack(matrices: Floats) -> Floats:
    return matrices[:, *np.triu_indices(matrices.shape[1])]


def _unpack(packed: Floats, rank: int) -> Floats:
    matrices, (rows, columns) = np.zeros((len(packed), rank, rank), np.float32), np.triu_indices(rank)
    matrices[:, rows, columns] = matrices[:, columns, rows] = packed
    return matrices
