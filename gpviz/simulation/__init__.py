"""Seeded simulation of populations and traits with known true genetic values."""
