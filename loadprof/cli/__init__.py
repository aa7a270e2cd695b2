"""The commands: one file for each verb, wiring only. Heavy imports wait until a command runs."""
