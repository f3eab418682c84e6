"""The last steps of a training: the promotion decision, the final fit, and the model and its state."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unbait.models.data.headline_effects import (
    compute_end_times,
)
from unbait.models.features.encoder import EmbeddingEncoder
from unbait.models.features.item_embedder import ItemEmbedder
from unbait.models.network.state import extract_state
from unbait.models.visits.fitting import VisitTrainingData, add_visit_model, fit_visit_model
from unbait.scoring.arrays import Keys
from unbait.scoring.facts import Fields
from unbait.scoring.model import EmbeddingTable, ModelArtifact
from unbait.scoring.visit_model import VisitModel

from .context import TrainingContext
from .fitting import ValidatedCandidate
from .inputs import TrainingInputs
from .restart_policy import TrainingLineage
from .user_memory import remember_users
from .warm_start import WarmStart

REJECT_Z = -3.0
"""A model is not promoted if its gain over a baseline is below this many standard errors."""


@dataclass(frozen=True)
class TrainingOutcome:
    """The result of `train_model`. `model`, `encoder` and `warm_start` are set only if it is `promoted`."""

    promoted: bool
    reason: str
    report: dict[str, Any] = field(default_factory=dict)
    model: ModelArtifact | None = None
    encoder: EmbeddingEncoder | None = None
    warm_start: WarmStart | None = None


def complete_training(
    inputs: TrainingInputs,
    context: TrainingContext,
    validated: ValidatedCandidate,
    previous: WarmStart | None,
) -> TrainingOutcome:
    """Decline the candidate, or fit it to the validation outcomes too and build the served model."""
    candidate, comparisons, dataset = validated.candidate, validated.comparisons, context.dataset
    report: dict[str, Any] = {
        "device": str(context.device),
        "objective": "bpr" if dataset.clicks_only else "cross-entropy",
        "alpha": candidate.network.alpha,
        "effect": candidate.effect,
        "personal": candidate.personalization,
        "gate": comparisons,
        "examples": len(dataset.outcomes) - dataset.first_new,
        "held_out": len(dataset.outcomes) - validated.split,
        "items": len(dataset.item_keys),
        "users": len(dataset.user_keys) - 1,
    }
    for name, description in (("incumbent", "the serving model"), ("counters", "the counters alone")):
        if name in comparisons and comparisons[name]["z"] < REJECT_Z:
            return TrainingOutcome(False, f"clearly worse than {description} on the newest events", report)

    examples = context.build_examples(slice(dataset.first_new, None))
    candidate.network.set_examples(examples)
    candidate.network.fit(validated.remaining_epochs)
    loss = float(candidate.network.compute_loss()) if len(examples) else None
    model, encoder, totals, content_prior, popularity_prior = candidate.export_model(context, final=True)
    if not (np.isfinite(model.items.values).all() and np.isfinite(model.users.values).all()):
        return TrainingOutcome(False, "training diverged", report)
    item_features = context.feature_matrices.items.matrix
    visits, embedder = _get_visit_model(inputs, context, validated, model, encoder)
    model, encoder = add_visit_model(model, encoder, item_features, visits, embedder)
    past_users = previous.users if previous else None
    user_vectors, user_rows = remember_users(context, candidate, model, inputs.incumbent, past_users)
    model = _add_cold_start_vectors(model, user_vectors, encoder, inputs, context)

    if context.past:
        lineage = context.past.lineage.extend(model, inputs.fact_times, dataset.outcomes)
    else:
        past_lineage = previous.lineage if previous else None
        lineage = TrainingLineage.start(
            model, inputs.options, inputs.fact_times, dataset.outcomes, past_lineage
        )
    warm_start = WarmStart(
        lineage=lineage,
        dataset=dataset.summarize(examples),
        network=extract_state(candidate.network, context.feature_matrices),
        personalization=candidate.personalization,
        item_vocabulary=context.item_vectorizer.vocabulary,
        user_vectorizer=context.user_vectorizer,
        user_field_names=list_field_names(inputs.users),
        item_totals=np.column_stack(totals),
        first_times=context.first_times,
        content_prior=content_prior,
        popularity_prior=popularity_prior,
        embedder=ItemEmbedder.from_arrays(
            embedder.to_arrays(), list(embedder.feature_vectors)
        ),  # In float16.
        end_times=compute_end_times(inputs.variants),
        users=user_rows,
    )
    report |= {"kept_pull": model.kept_pull, "loss": loss, "context_values": len(visits.context_vectors)}
    if not context.past:
        report["popularity_weights"] = [round(weight, 3) for weight in candidate.popularity_weights]
    report["visit_weights"] = {name: round(value, 3) for name, value in visits.weights._asdict().items()}
    reason = (
        "no worse than the serving model"
        if "incumbent" in comparisons
        else "too few events are newer than the serving model to compare on"
    )
    return TrainingOutcome(
        True, reason if inputs.incumbent else "the first model", report, model, encoder, warm_start
    )


def _get_visit_model(
    inputs: TrainingInputs,
    context: TrainingContext,
    validated: ValidatedCandidate,
    model: ModelArtifact,
    encoder: EmbeddingEncoder,
) -> tuple[VisitModel, ItemEmbedder]:
    """Return the incumbent's visit model in an update, and otherwise fit one."""
    if context.past and inputs.incumbent:
        return inputs.incumbent.visits, context.past.embedder
    dataset, features = context.dataset, context.feature_matrices
    data = VisitTrainingData(
        dataset.outcomes,
        dataset.item_index,
        context.outcome_weights.actual,
        features.items.matrix,
        features.is_exposure_column,
        inputs.contexts,
    )
    return fit_visit_model(data, model, encoder, validated.model, validated.split, inputs.options.seed)


def list_field_names(profiles: Mapping[int, Fields]) -> frozenset[str]:
    """Return the names of the fields that any of `profiles` has."""
    return frozenset[str]().union(*profiles.values())


def _add_cold_start_vectors(
    model: ModelArtifact,
    user_vectors: EmbeddingTable,
    encoder: EmbeddingEncoder,
    inputs: TrainingInputs,
    context: TrainingContext,
) -> ModelArtifact:
    """Return `model` with all `user_vectors`, no headline variants, and vectors from fields for the rest."""

    def select_missing(fields: Mapping[int, Fields], known: EmbeddingTable) -> dict[int, Fields]:
        return {key: fields[key] for key in sorted(fields.keys() - set(known.keys.tolist()))}

    def merge(table: EmbeddingTable, removed_keys: Keys, added: EmbeddingTable) -> EmbeddingTable:
        is_kept = ~np.isin(table.keys, removed_keys)
        return EmbeddingTable(
            np.append(table.keys[is_kept], added.keys), np.vstack([table.values[is_kept], added.values])
        )

    variant_keys = np.fromiter(context.item_fields.keys() - inputs.items.keys(), np.uint64)
    items = merge(model.items, variant_keys, encoder.encode_items(select_missing(inputs.items, model.items)))
    new_users = encoder.encode_users(select_missing(inputs.users, model.users), user_vectors)
    users = merge(user_vectors, new_users.keys, new_users)
    return replace(model, items=items, users=users, reference=items.values.mean(axis=0))
