"""The profiler for PyTorch data loaders."""

# The probe imports this package into the user's processes, so it must import nothing eagerly.
__version__ = "0.1.0"
