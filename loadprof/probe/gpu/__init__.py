"""What a job's GPU does about its batches. Nothing here initialises CUDA, synchronises, or allocates on a device."""
