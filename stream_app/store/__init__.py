"""Redis, the record of all that is known: its keys, its scripts and its log."""
