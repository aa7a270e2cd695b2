"""Inspect a job that was started without loadprof, with py-spy and psutil. Nothing here signals or changes it."""
