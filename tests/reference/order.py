"""Leaving out the events whose outcome may depend on the order of reading.

There is a function for each case with merges at the end of docs/interactions.md, and for no other.
"""

from collections import Counter, defaultdict

from stream_app.contract.messages import InteractionEvent, ItemEvent, UserEvent
from tests.records import as_record, date, is_erasure
from tests.reference.facts import merge_in, values_of, weak_kinds


def without_clashes(events):
    """For a model without Redis, which gives a tie to what it reads last.

    Of the events that set one thing at one time, only the first is kept.
    """
    kept = {}
    for event in events:
        subject = [getattr(event, name, None) for name in ("user_id", "item_id", "erase")]
        if isinstance(event, InteractionEvent):
            subject.append(event.kind)
        elif isinstance(event, UserEvent) and event.merge_from:
            subject = [event.merge_from]
        kept.setdefault((type(event), event.timestamp, *subject), event)
    return order_free(kept.values())


def order_free(events, settings=None, merges_first=False):
    """With `merges_first`, the caller reads every merge before the other events, and far less has to go."""
    events = list(events)
    if not merges_first:
        events = _without_merges_that_an_erasure_may_overtake(events)
        events = _without_repeats_across_a_merge(events)
    if settings and settings.max_history < len(events):
        events = _within_the_cap(_without_other_ids_copies(events), settings, merges_first)
    return events


def _merges(events):
    return {merge for event in events if (merge := merge_in(as_record(event)))}


def _upstream(user, merges):
    """The user, and every id whose events may reach them."""
    found = {user}
    while more := {merge.visitor for merge in merges if merge.into in found} - found:
        found |= more
    return found


def _without_repeats_across_a_merge(events):
    merges, sides, kept = _merges(events), {}, []
    for event, record in zip(events, map(as_record, events), strict=True):
        if not isinstance(record.event, ItemEvent):
            user = str(record.event.user_id)
            side = sum(merge.visitor == user and merge.time < date(record) for merge in merges)
            if any(sides.setdefault((user, key), side) != side for key in values_of(record)):
                continue
        kept.append(event)
    return kept


def _without_merges_that_an_erasure_may_overtake(events):
    """Of a visitor's merges, none may come before one whose share an erasure could take."""
    merges, doomed = _merges(events), set()
    pending = [
        (str(each.event.user_id), date(each)) for each in map(as_record, events) if is_erasure(each.event)
    ]
    while pending:
        user, time = pending.pop()
        found = {merge for merge in merges if merge.into == user and merge.time <= time} - doomed
        doomed |= found
        pending += [(merge.visitor, merge.time) for merge in found]
    overtaken = {
        merge
        for merge in merges
        for other in doomed
        if other != merge and other.visitor == merge.visitor and other.time >= merge.time
    }
    return [event for event in events if merge_in(as_record(event)) not in overtaken]


def _without_other_ids_copies(events):
    """Those with another date, of which the one that stands may be beyond the cap while the other is not."""
    copies, kept = defaultdict(set), []
    for event, record in zip(events, map(as_record, events), strict=True):
        if isinstance(record.event, InteractionEvent):
            (identity,), user, time = values_of(record), str(record.event.user_id), date(record)
            if any(user != other and time != other_time for other, other_time in copies[identity]):
                continue
            copies[identity].add((user, time))
        kept.append(event)
    return kept


def _within_the_cap(events, settings, merges_first):
    """Where merges are involved, only a user who can lose no interaction afterwards may pass the cap."""
    merges, records = _merges(events), list(map(as_record, events))
    erased = {str(record.event.user_id) for record in records if is_erasure(record.event)}
    merges_of, exposed = Counter(merge.visitor for merge in merges), defaultdict(list)
    for user in {merge.visitor for merge in merges} | {merge.into for merge in merges}:
        senders = _upstream(user, merges)
        may_be_moved = merges_of[user] or any(merges_of[each] > 1 for each in senders)
        if (erased & senders and senders != {user}) or (may_be_moved and not merges_first):
            for sender in senders:
                exposed[sender].append(user)
    weak, counts, kept = weak_kinds(settings.kinds), Counter(), []
    for event, (bare, *_) in zip(events, records, strict=True):
        if isinstance(bare, InteractionEvent) and bare.kind in weak:
            pools = [(user, bare.kind) for user in exposed[str(bare.user_id)]]
            if any(counts[pool] == settings.max_history for pool in pools):
                continue
            counts.update(pools)
        kept.append(event)
    return kept
