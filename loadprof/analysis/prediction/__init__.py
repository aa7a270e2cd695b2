"""Predict a loader's rate by replaying its recorded batches through a model of the pipeline."""
