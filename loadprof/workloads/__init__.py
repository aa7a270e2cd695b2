"""What loadprof drives when it is given a SOURCE."""
