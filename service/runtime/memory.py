"""Tunes the garbage collector and malloc for batches, which allocate many objects and free them together."""

import gc
import os


def reduce_gc_frequency() -> None:
    """A batch creates no reference cycles, so frequent collections would free nothing."""
    gc.freeze()
    gc.set_threshold(200_000)


def configure_child_malloc() -> None:
    """Keep glibc in child processes from returning freed memory, which the next batch would fault back in."""
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 << 20))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(128 << 20))
