"""What a thread holds, and what a request may make of it. Nothing here does I/O."""
