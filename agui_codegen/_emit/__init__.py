"""Turns the model of a protocol into the files of a package."""
