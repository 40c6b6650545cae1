"""Measuring and tuning the algorithms on a file of ratings, with the model that the workers run."""
