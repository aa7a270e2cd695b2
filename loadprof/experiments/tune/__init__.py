"""`tune`: pick fixes, check them, measure them, and confirm the best."""
