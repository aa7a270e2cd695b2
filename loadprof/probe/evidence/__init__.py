"""What the probe gathers for findings, beyond timings. Nearly all of it runs in a few early batches."""
