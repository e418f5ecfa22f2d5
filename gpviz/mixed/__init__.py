"""Linear mixed models: their specification (`model`), and their REML fit (`fit`)."""
