"""The framework that all pages share: background tasks, figure cards and controls."""
