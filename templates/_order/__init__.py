"""The order of events: chunks, what is open, and the rules for all and for producers."""
