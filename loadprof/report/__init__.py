"""Ways to show a report. They compute nothing."""
