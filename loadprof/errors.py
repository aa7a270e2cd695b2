"""Errors that reach the user as one message, without a traceback."""


class LoadprofError(Exception):
    """The message names the cause and the fix."""

    exit_status = 1


class BadUsage(LoadprofError):
    """The options contradict each other or the target."""

    exit_status = 2
