"""What to show: the algorithms and the filters. No I/O."""
