"""The result cache, progress reporting, cancellation, memory checks and parallel execution."""
