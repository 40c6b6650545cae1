"""The blend's signals, and the sources of its shortlist. Each file is loaded as a plug-in is."""

MODULES = [f"{__name__}.{name}" for name in ("history", "categories", "popularity", "repeats", "fans")]
