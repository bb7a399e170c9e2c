"""The order of events: chunks, the rules for everyone, and those for producers."""
