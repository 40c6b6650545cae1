"""What Redis holds, and under which keys. A change here needs a new FORMAT and a migration.

Every key starts with the namespace and a colon.

    meta                     hash    format, scale, rated, head, changed_at, dead_letters, lost_records
    bookmarks                hash    topic:partition -> Bookmark
    opinions:<user>          hash    item id -> a rating's OPINION, a mark's OPINION, or both in that order
    facts:<field>            hash    item or user id -> STAMP, then the value as JSON
    erased                   hash    hash of a user id -> time
    popularity               hash    item id -> sum of its ratings, in POPULARITY_UNITs
    rows:<measure>           hash    item hash -> packed row
    row-positions:<measure>  hash    item hash -> the log position that its row, even an empty one, is from
    progress                 hash    ratings partition -> its owner's Progress
    workers                  hash    role:name -> when it last checked in, and its log position
    log                      stream  what changed; an entry's id is its position, a time in microseconds
"""

import struct

FORMAT = 1

FACT_FIELDS = ("title", "categories", "available", "interests")

# The event's time in microseconds, then its Kafka record's time in milliseconds, which breaks ties.
STAMP = struct.Struct("<d6x")
# A STAMP, the kind and the value, as numpy describes them.
OPINION = [("time", "<f8"), ("sent", "V6"), ("kind", "u1"), ("value", "<f8")]
ITEM_HASH = struct.Struct("<q")


class Keys:
    def __init__(self, namespace: str) -> None:
        self.prefix = f"{namespace}:"
        self.meta = f"{namespace}:meta"
        self.erased = f"{namespace}:erased"
        self.workers = f"{namespace}:workers"
        self.log = f"{namespace}:log"

    def opinions(self, user_id: str) -> str:
        return f"{self.prefix}opinions:{user_id}"

    def facts(self, field: str) -> str:
        return f"{self.prefix}facts:{field}"

    def rows(self, measure: str) -> str:
        return f"{self.prefix}rows:{measure}"

    def row_positions(self, measure: str) -> str:
        return f"{self.prefix}row-positions:{measure}"
