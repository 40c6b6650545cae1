"""What to show. No I/O.

    requests ─► eligible items ─► shortlist ─► signals ─► score ─► rules ─► page ─► reasons

Every stage works on a batch of requests, as flat arrays of `Pairs`. `ranker.py` runs the stages, and an
algorithm in `algorithms/` stands for those from the shortlist to the score.
"""
