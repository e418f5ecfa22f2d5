"""The data structures and the result type that all other packages depend on."""
