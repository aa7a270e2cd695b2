"""The probe's part in `lines`, `calls` and `trace`.

The consumer marks a window of batches as it draws their indices. A mark travels with its batch, and each
process profiles exactly the work that it does for marked batches.
"""
