"""Marker transforms, which map dosages to the features that a model is fitted to."""
