"""Figures of the loaded data and of the field-trial model."""
