"""A package, so that the browser stops when its tests end. The Playwright event loop would break later tests."""
