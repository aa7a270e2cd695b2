"""Controls: the loader keeps up and its data is right, however suspicious it looks."""

from case import Case
from first_machinery import TORCHRUN

CASES = [
    # One transform is most of the work, but the loader could deliver ten times what the model uses.
    Case("first/large_model_heavy_augmentation.py", "none"),
    # The loop takes four batches for each step, so four workers finish together and batches arrive in bursts.
    Case("first/bursts_of_batches.py", "none"),
    # Thread pools oversubscribe the CPUs, but nobody waits.
    Case("first/opencv_threads_large_model.py", "none"),
    # RSS and USS rise as a mapped file is read.
    Case("first/memory_mapped_tokens.py", "none"),
    # Samples really are equal, or are drawn with replacement.
    Case("first/constant_smoke_test.py", "none"),
    Case("first/oversampled_minority.py", "none"),
    # torch reseeds the global generators in each worker.
    Case("first/global_generators.py", "none"),
    # Handles opened before fork are read only with pread and mmap.
    Case("first/positional_reads.py", "none"),
    # A stream split by worker, whose own generator is reseeded in each.
    Case("first/sharded_padded_stream.py", "none"),
    # Two ranks that call set_epoch and open their file after fork.
    Case("first/distributed_hdf5.py", "none", launcher=TORCHRUN),
    # No workers and no need of any; validation repeats its order on purpose.
    Case("first/small_table_in_process.py", "none"),
    # A whole batch of Arrow rows is taken at once, from a table that the workers share.
    Case("first/arrow_dataclass_batches.py", "none"),
]
