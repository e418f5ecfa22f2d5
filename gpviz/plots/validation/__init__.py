"""The figures of cross-validations and of design studies."""
