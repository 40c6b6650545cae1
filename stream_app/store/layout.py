"""What Redis holds, and under which keys.

Every key starts with `NAMESPACE:{NAMESPACE}:`. The braces keep them all in one slot of a cluster.

    meta                     hash    format, scale, row_settings, erasing, the log's head, `status`'s counts
    bookmarks                hash    topic:partition -> Bookmark
    opinions:<user>          hash    item id -> OPINIONs, end to end
    interactions:<user>      string  a line of JSON for each `Interaction`, copies too until a trim
    facts:<field>            hash    for interests and merged_into: user id -> MessagePack of a CELL
    descriptions             hash    item id -> MessagePack of {field: CELL}
    deleted:<shard>          hash    item id -> TOMBSTONE, in place of a description that is only a deletion
    erased                   hash    hash of a user id -> erased stretches, as `up_to` or `up_to>after`
    erasing                  hash    user id -> the bytes of their interactions that erasing.py has sifted
    spared:<user>            string  the lines among those that are not erased
    popularity               zset    item id, scored by the sum of its ratings in POPULARITY_UNITs
    unavailable              set     item ids
    rows:<measure>           hash    item hash -> packed row
    row-positions:<measure>  hash    item hash -> the log position that its row, even an empty one, is from
    unknown-fields           hash    a field's name -> the number of events that had it
    holdings                 hash    id -> a description of something held that Kafka cannot give again
    weights                  hash    version, and json: the blend's learned `Weights`
    progress                 hash    ratings partition -> its owner's Progress
    workers                  hash    role:name -> when it last checked in, and its Report
    experiments              hash    an experiment's id -> when a serve worker last ran it
    experiment:<id>          hash    plan, group:<code>, since, and count:<since>:<group>:<bucket>:<kind>
    credited:newer, :older   set     fingerprints of the events, and flushes of lists, that were counted last
    log                      stream  what changed; an entry's id is its position, a time in microseconds

A CELL is [[date, sent, the value as JSON], …]. Opinions and facts are kept in the order in which they were
sent, and of those for one thing the last stands. There is more than one only while a whole second or
millisecond ties with a finer date, or where a merge of the user's id lies between them. All of them stay
under the id that they were sent with.

`since` is when this Redis began to count for the experiment. Restored counts keep their own, and so add to
these. The kind is empty in a count of lists.

The format has room to grow, since whatever is absent counts as empty: a new field is a fact, and
`Changes` in the log gets members at its end. Only a change to what is already stored needs a new FORMAT, and
a step in upgrade.py.
"""

import struct
from zlib import crc32

FORMAT = 2

# As numpy describes it. The date and the time sent are whole microseconds, which Lua holds as doubles.
OPINION = [("time", "<f8"), ("sent", "<f8"), ("kind", "u1"), ("value", "<f8")]
# A deletion's date, when it was sent, and whether it is EXPIRED. They are kept for good, so they go in many
# hashes, which Redis packs tightly while they are small.
TOMBSTONE, TOMBSTONE_SHARDS = struct.Struct("<dd?"), 1024
ITEM_HASH = struct.Struct("<q")


class Keys:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.meta = f"{prefix}meta"
        self.bookmarks = f"{prefix}bookmarks"
        self.erased = f"{prefix}erased"
        self.erasing = f"{prefix}erasing"
        self.descriptions = f"{prefix}descriptions"
        self.popularity = f"{prefix}popularity"
        self.unavailable = f"{prefix}unavailable"
        self.unknown_fields = f"{prefix}unknown-fields"
        self.holdings = f"{prefix}holdings"
        self.weights = f"{prefix}weights"
        self.progress = f"{prefix}progress"
        self.workers = f"{prefix}workers"
        self.experiments = f"{prefix}experiments"
        self.credited = f"{prefix}credited:newer", f"{prefix}credited:older"
        self.log = f"{prefix}log"

    @classmethod
    def of(cls, namespace: str) -> "Keys":
        return cls(f"{namespace}:{{{namespace}}}:")

    def opinions(self, user_id: str) -> str:
        return f"{self.prefix}opinions:{user_id}"

    def interactions(self, user_id: str) -> str:
        return f"{self.prefix}interactions:{user_id}"

    def spared(self, user_id: str) -> str:
        return f"{self.prefix}spared:{user_id}"

    def experiment(self, experiment_id: str) -> str:
        return f"{self.prefix}experiment:{experiment_id}"

    def tombstones(self, shard: int) -> str:
        return f"{self.prefix}deleted:{shard}"

    def tombstone_of(self, item_id: str) -> str:
        return self.tombstones(crc32(item_id.encode()) % TOMBSTONE_SHARDS)

    def facts(self, field: str) -> str:
        return f"{self.prefix}facts:{field}"

    def rows(self, measure: str) -> str:
        return f"{self.prefix}rows:{measure}"

    def row_positions(self, measure: str) -> str:
        return f"{self.prefix}row-positions:{measure}"
