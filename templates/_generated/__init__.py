"""The classes live where the official SDK's do, since pickles and checkpoints name it."""
