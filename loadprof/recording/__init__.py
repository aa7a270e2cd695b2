"""The run directory: event types, the append-only writer and the tolerant reader."""
