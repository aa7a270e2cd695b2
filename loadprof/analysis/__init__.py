"""From a recording to metrics and a verdict. All of it is a pure function of the recording."""
