"""Kafka, Redis and the workers as local processes, without Docker."""
