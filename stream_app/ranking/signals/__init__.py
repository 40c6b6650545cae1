"""The blend's signals, and the sources of its shortlist. Each file is loaded as a plug-in is."""

_FILES = ("history", "categories", "popularity", "repeats", "fans", "peers", "momentum", "situation")
MODULES = [f"{__name__}.{name}" for name in _FILES]
