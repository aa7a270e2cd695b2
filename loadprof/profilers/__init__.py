"""Wall time, cProfile, line_profiler and torch's profiler, in one shape that adds up over processes.

The decorators and the commands both use these. They run inside the user's job, so they import their
libraries only when started.
"""
