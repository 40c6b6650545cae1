"""Giving events to the product, and comparing what it makes of them with the reference."""

import struct

import pytest

from stream_app.contract.building import ChangeBuilder
from stream_app.model.similarity import item_hash
from tests.records import as_record


def changes_of(events, scale):
    builder = ChangeBuilder(scale)
    for event, sent, _ in map(as_record, events):
        builder.add(event, sent)
    return builder.changes


def unpack_rows(measure, rows, item_ids):
    """Stored rows in the shape of `Reference.rows`. Of two rows for one item, the later counts."""
    names, layout = {item_hash(item): item for item in item_ids}, "<qf" if measure == "together" else "<qff"
    return {
        names[row_hash]: {
            names[other]: weight * (trust[0] if trust else 1)
            for other, weight, *trust in struct.iter_unpack(layout, packed)
        }
        for row_hash, packed in dict(zip(*rows, strict=True)).items()
        if packed
    }


def assert_same_rows(got, expected):
    assert {item: list(row) for item, row in got.items()} == {
        item: list(row) for item, row in expected.items()
    }
    for item, row in expected.items():
        assert got[item] == pytest.approx(row, abs=1e-5), item


def assert_same_list(got, reference, query):
    """The reference ranks every item. So does the blend, while they all fit on its first shortlist."""
    whole = reference.whole_list(query)
    expected, by_id = whole[query.offset : query.offset + query.n], {each.item_id: each for each in whole}
    got_ids, context = [each.item_id for each in got], f"{query}\ngot {got}\nexpected {expected}"
    # The blend adds in single precision, which may swap two items whose scores are all but equal.
    if query.algorithm not in ("blend", "similar", "bought-together"):
        assert got_ids == [each.item_id for each in expected], context
    assert len(set(got_ids)) == len(got_ids) and set(got_ids) <= set(by_id), context
    assert [each.score for each in got] == pytest.approx([each.score for each in expected], abs=2e-5), context
    for each in got:
        right = by_id[each.item_id]
        assert (each.source, each.title) == (right.source, right.title), context
        both = pytest.approx((right.score, right.predicted_rating), abs=2e-5)
        assert (each.score, each.predicted_rating) == both, context
