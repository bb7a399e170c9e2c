"""Compiles the schema: readers and writers, and the shapes that have the last word."""
