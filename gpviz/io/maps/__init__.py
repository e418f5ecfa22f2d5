"""Marker maps: the chromosome and position of each marker, and the unit of the positions."""
