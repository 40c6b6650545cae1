"""The blend learns its weights from the events that it is about to be given."""
