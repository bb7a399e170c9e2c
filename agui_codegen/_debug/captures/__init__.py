"""Finds the events in a file or a pipe, however they were saved."""
