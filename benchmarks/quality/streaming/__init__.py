"""Peers that are always up to date: each knows every event before a question, and none after."""

from benchmarks.quality.streaming.counts import OwnMostFrequent, Trending
from benchmarks.quality.streaming.neighbours import Stan, Vsknn
from benchmarks.quality.streaming.peer import StreamingPeer
from benchmarks.quality.streaming.rules import SequentialRules

STREAMING_PEERS: dict[str, type[StreamingPeer]] = {
    "V-SKNN": Vsknn,
    "STAN": Stan,
    "sequential rules": SequentialRules,
    "own most frequent": OwnMostFrequent,
    "tuned trending": Trending,
}
