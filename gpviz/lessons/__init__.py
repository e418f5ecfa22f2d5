"""The lessons' experiments. Each simulates its own data, so that the true accuracy is known."""
