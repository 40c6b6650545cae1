"""The learn and serve workers, which feed the agents of app.py and do their work."""
