"""The Python API, and the steps from a recording to its report that the commands share with it."""
