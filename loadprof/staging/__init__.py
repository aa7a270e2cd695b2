"""Copy a dataset to faster storage. The source is only ever read."""
