"""What events amount to: the messages, the state and the run."""
