"""Jobs on a running system: status, import, export and restore."""
