"""Selects the torch device and the thread count for training."""

import torch

FACTS_PER_THREAD = 300_000


def choose_device(name: str) -> torch.device:
    """Return the device `name`: cpu, cuda, cuda:N, or auto for CUDA if it is available."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdigit()):
        raise ValueError(f"the device must be auto, cpu, cuda or cuda:N, not {name!r}")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise ValueError(f"the device is set to {name}, but torch finds no such GPU")
    return torch.device(name)


def limit_threads(fact_count: int) -> None:
    """Limit torch's threads in this process to one for each FACTS_PER_THREAD of `fact_count`.

    A small log gains nothing from more, and on a loaded machine they block on each other.
    """
    torch.set_num_threads(min(torch.get_num_threads(), fact_count // FACTS_PER_THREAD + 1))
