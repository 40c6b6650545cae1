"""One file for each algorithm, with its `rank` and its `explain`. `stream_app/algorithms.py` names them."""
