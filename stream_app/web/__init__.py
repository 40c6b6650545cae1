"""A worker's HTTP side: health, metrics, requests, events and the console."""
