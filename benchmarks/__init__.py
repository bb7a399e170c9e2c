"""Measures the generated packages beside their peers: `python -m benchmarks`."""
