"""Makes the events of a well-formed run, so that an agent keeps no ids.

A writer knows only the events that it made or was given through `track`. It sends
nothing itself. `_provisional` says how a server fits its events to hand-written ones.
"""
