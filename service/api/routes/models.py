"""Training on request, the stored model versions, and rollback."""

import asyncio
from typing import TypedDict, cast

import msgspec
from fastapi import HTTPException

from unbait.service.api.dependencies import (
    ConsistencyWaiterDep,
    StoreDep,
    SynchronizerDep,
)
from unbait.service.api.protocol.changes import AuthorFromQuery
from unbait.service.api.protocol.declarations import RouteDeclaration, create_router
from unbait.service.api.protocol.responses import JsonResponse
from unbait.service.api.services.consistency import WAIT_TIMEOUT_SECONDS
from unbait.stream.repositories.models import rollback
from unbait.stream.repositories.models.trainings import TrainingRecord, is_trainer_running, request_training
from unbait.stream.repositories.models.versions import ModelVersion

router = create_router("models")


# These two are not Structs, because each also has the keys of a stored report, which vary.
class ModelSummary(TypedDict):
    """A version, its Unix time of training, and the keys of its training report."""

    version: int
    trained: float


class TrainingReply(TypedDict):
    """A training's outcome, the `version` that is now served, and the keys of the training report."""

    training: int
    promoted: bool
    reason: str
    finished: float
    seconds: float
    failed: bool
    version: int | None


class RollbackHold(msgspec.Struct):
    version: int
    since: float


class ModelsReply(msgspec.Struct):
    serving: int | None
    hold: RollbackHold | None
    versions: list[ModelSummary]
    trainings: list[TrainingRecord]
    position_curve: list[float] | None


class RollbackReply(msgspec.Struct):
    version: int


class HoldReleaseReply(msgspec.Struct):
    """`released` is whether there was a hold."""

    version: int | None
    released: bool


def summarize_version(version: ModelVersion) -> ModelSummary:
    """Return `version` as it appears in replies."""
    return cast(ModelSummary, version.to_summary())


@router.post("/train")
@RouteDeclaration("admin")
async def train_model(
    store: StoreDep, synchronizer: SynchronizerDep, waiter: ConsistencyWaiterDep, author: AuthorFromQuery
) -> JsonResponse[TrainingReply]:
    """Releases a rollback's hold, and trains on the whole log. Responds once the outcome is served."""
    await asyncio.to_thread(rollback.release_hold, store, author)
    await waiter.wait_until_served()
    training_number = await asyncio.to_thread(request_training, store)

    def has_training_ended() -> bool:
        return sum(synchronizer.checkpoint.training.outcome_counts.values()) >= training_number

    while not await synchronizer.wait_until(has_training_ended, WAIT_TIMEOUT_SECONDS):
        if synchronizer.is_stopped or not await asyncio.to_thread(is_trainer_running, store):
            raise HTTPException(503, "no trainer is running; it will train when one starts")
    record = msgspec.to_builtins(synchronizer.state.trainings[training_number])
    await waiter.wait_for_final_scores()
    reply = {**record.pop("report"), **record, "version": synchronizer.state.model_version}
    return JsonResponse(cast(TrainingReply, reply))


@router.get("/models")
@RouteDeclaration("read")
async def list_models(synchronizer: SynchronizerDep) -> JsonResponse[ModelsReply]:
    """The stored versions and the latest trainings, newest first."""
    state = synchronizer.state
    served, hold = state.model, None
    if served and served.version.held_since is not None:
        hold = RollbackHold(served.version.version, served.version.held_since)
    return JsonResponse(
        ModelsReply(
            serving=state.model_version,
            hold=hold,
            versions=[
                summarize_version(state.versions[number]) for number in sorted(state.versions, reverse=True)
            ],
            trainings=[state.trainings[number] for number in sorted(state.trainings, reverse=True)],
            position_curve=served.model.position_curve.tolist() if served else None,
        )
    )


@router.post("/rollback")
@RouteDeclaration("admin", other_statuses=(202,))
async def roll_back_model(
    store: StoreDep,
    synchronizer: SynchronizerDep,
    waiter: ConsistencyWaiterDep,
    author: AuthorFromQuery,
    version: int | None = None,
) -> JsonResponse[RollbackReply]:
    """Serves and holds a stored `version`; by default the one before the served one."""
    if version is None:
        state = synchronizer.state
        served_version = state.model_version or 0
        version = max((number for number in state.versions if number < served_version), default=None)
        if version is None:
            raise HTTPException(409, "no earlier model is kept")
    audit_offset = await asyncio.to_thread(rollback.roll_back_model, store, author, version)
    if audit_offset is None:
        raise HTTPException(404, f"model {version} is not kept: GET /models lists those that are")
    is_served = await waiter.wait_for_audited_change(audit_offset) and await waiter.wait_for_final_scores()
    return JsonResponse(RollbackReply(version), 200 if is_served else 202)


@router.delete("/rollback")
@RouteDeclaration("admin", other_statuses=(202,))
async def release_rollback_hold(
    store: StoreDep, synchronizer: SynchronizerDep, waiter: ConsistencyWaiterDep, author: AuthorFromQuery
) -> JsonResponse[HoldReleaseReply]:
    """Releases a rollback's hold. The served model stays until the next training is promoted."""
    was_held, audit_offset = await asyncio.to_thread(rollback.release_hold, store, author)
    is_served = await waiter.wait_for_audited_change(audit_offset)
    return JsonResponse(
        HoldReleaseReply(synchronizer.state.model_version, was_held), 200 if is_served else 202
    )
