"""What `fit` learns, and its file: safetensors with a JSON header, so that loading runs no code."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save
from scipy.sparse import csr_array

from unbait.models.features.encoder import EmbeddingEncoder
from unbait.models.training.options import TrainingOptions
from unbait.scoring.arrays import Floats, Records
from unbait.scoring.counters import COUNTER
from unbait.scoring.model import EmbeddingTable, ModelArtifact
from unbait.scoring.ranking.posterior import UNTRAINED_MODEL

from .ids import IdIndex
from .interactions import FEED_KEY

FILE_FORMAT = 1
_HEADER_NAME = "unbait.recommender"


@dataclass(frozen=True)
class FittedState:
    """Arrays are by index into `users` and `items`."""

    options: TrainingOptions
    columns: dict[str, str | None]
    """The `columns` argument of `fit`."""
    users: IdIndex
    items: IdIndex
    counters: Records
    published: Floats
    """Publication times, with 0 where the first interaction gives it."""
    clicked: csr_array
    """Nonzero at [user, item] if that user clicked that item."""
    user_offsets: Floats
    """See `fit_user_offsets`."""
    report: dict[str, Any]
    model: ModelArtifact | None
    """None, like `encoder`, if training promoted no model."""
    encoder: EmbeddingEncoder | None

    @cached_property
    def feed_model(self) -> ModelArtifact:
        """`model` with the effects of the one feed, or the daemon's model before its first training."""
        return self.model.for_feed(FEED_KEY) if self.model else UNTRAINED_MODEL

    @cached_property
    def item_vectors(self) -> Floats:
        """The last row is an unknown item, so that index −1 needs no special case."""
        model = self.feed_model
        return model.items.get_rows(self.items.get_padded_keys(), model.reference)

    @cached_property
    def user_vectors(self) -> Floats:
        """The last row is the average user."""
        model = self.feed_model
        return model.users.get_rows(self.users.get_padded_keys(), np.zeros(2 * model.rank))

    def write_file(self, path: Path) -> None:
        """Replace `path` atomically."""
        arrays: dict[str, NDArray[Any]] = {
            "published": self.published,
            "user_offsets": self.user_offsets,
            "clicked.indices": self.clicked.indices,
            "clicked.indptr": self.clicked.indptr,
            **{f"counters.{name}": self.counters[name] for name in COUNTER.names or ()},
        }
        if self.model and self.encoder:
            arrays["model"] = np.frombuffer(self.model.encode_header(), np.uint8)
            arrays["encoder"] = np.frombuffer(self.encoder.to_bytes(), np.uint8)
            for name, table in (("items", self.model.items), ("users", self.model.users)):
                arrays |= {f"{name}.keys": table.keys, f"{name}.values": table.values}
        header: dict[str, Any] = {
            "format": FILE_FORMAT,
            "options": asdict(self.options),
            "columns": self.columns,
        }
        header |= {"users": self.users.ids, "items": self.items.ids, "report": self.report}
        arrays[_HEADER_NAME] = np.frombuffer(json.dumps(header).encode(), np.uint8)

        if not path.parent.is_dir():
            raise FileNotFoundError(f"cannot save {path}: the directory {path.parent} does not exist")
        temporary_path = path.with_name(f".unbait-{uuid4().hex}")
        try:
            temporary_path.write_bytes(save({name: each.copy("C") for name, each in arrays.items()}))
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)

    @classmethod
    def read_file(cls, path: Path, device: str) -> Self:
        """Read the output of `write_file`. A sentence encoder, if there is one, runs on `device`."""
        try:
            arrays = load(path.read_bytes())
            header = json.loads(arrays[_HEADER_NAME].tobytes())
            if header["format"] != FILE_FORMAT:
                raise ValueError(f"it has format {header['format']}, and this version reads {FILE_FORMAT}")
            return cls._decode_arrays(header, arrays, device)
        except (SafetensorError, KeyError, ValueError) as error:
            raise ValueError(f"cannot load {path} as a saved CounterfactualRecommender: {error!r}") from None

    @classmethod
    def _decode_arrays(cls, header: dict[str, Any], arrays: dict[str, NDArray[Any]], device: str) -> Self:
        stored_options: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in header["options"].items()
        }
        options = replace(TrainingOptions(**stored_options), device=device)
        users, items = IdIndex(header["users"]), IdIndex(header["items"])
        counters = np.zeros(len(items), COUNTER)
        for name in COUNTER.names or ():
            counters[name] = arrays[f"counters.{name}"]
        indices, indptr = arrays["clicked.indices"], arrays["clicked.indptr"]
        clicked = csr_array((np.ones(len(indices), bool), indices, indptr), shape=(len(users), len(items)))
        model, encoder = None, None
        if "model" in arrays:
            model = ModelArtifact.from_header(arrays["model"].tobytes())
            model.items, model.users = (
                EmbeddingTable(arrays[f"{name}.keys"], arrays[f"{name}.values"])
                for name in ("items", "users")
            )
            encoder = EmbeddingEncoder.from_bytes(arrays["encoder"].tobytes(), device)
        return cls(
            options=options,
            columns=header["columns"],
            users=users,
            items=items,
            counters=counters,
            published=arrays["published"],
            clicked=clicked,
            user_offsets=arrays["user_offsets"],
            report=header["report"],
            model=model,
            encoder=encoder,
        )
