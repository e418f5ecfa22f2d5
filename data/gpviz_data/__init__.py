"""Example files, and the catalogue of panels that can be downloaded."""

from pathlib import Path

FILES = Path(__file__).with_name("simulated-panel")
"""The directory that contains one small simulated panel in each common file format."""
