"""Reading users' files of ratings, interactions and items, as people really save them.

A format (`delimited`, `jsonlines`, `parquet`) yields a `Table` of raw cells. `ratings`, `interactions` and
`items` turn those into checked values, a batch at a time.
"""

from stream_app.files.options import ReadOptions

__all__ = ["ReadOptions"]
