"""The folder that is put first on PYTHONPATH."""
