"""The fixes that `loadprof tune` tries. Each takes a DataLoader and returns a new one, over the same dataset."""

from loadprof.remedies.caching import cached
from loadprof.remedies.images import fast_images
from loadprof.remedies.indexing import whole_batches
from loadprof.remedies.packing import packed
from loadprof.remedies.threads import concurrent_reads, one_thread_each
from loadprof.remedies.transfer import uint8_transfer
from loadprof.remedies.wrapping import DoesNotFit, with_settings

__all__ = [
    "DoesNotFit",
    "cached",
    "concurrent_reads",
    "fast_images",
    "one_thread_each",
    "packed",
    "uint8_transfer",
    "whole_batches",
    "with_settings",
]
