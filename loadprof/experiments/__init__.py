"""Commands that measure many variants in one process, so that torch is imported once."""
