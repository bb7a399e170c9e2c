"""Compares what two schemas mean."""
