"""From a recording to findings: one small file for each family of rules."""
