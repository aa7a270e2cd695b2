"""From outside: launch a command under the probe, and watch its processes."""
