"""Showing a list."""

from stream_app.cli.output import note, print_table
from stream_app.contract.messages import Reply
from stream_app.files.lists import as_text, in_words


def print_reply(reply: Reply, offset: int = 0) -> None:
    items = reply.items
    attributes = [item.attributes or {} for item in items]
    columns = [
        ("#", [str(place) for place, _ in enumerate(items, offset + 1)]),
        ("item", [item.item_id for item in items]),
        ("title", [item.title or "" for item in items]),
        *(
            (name, [as_text(own.get(name, "")) for own in attributes])
            for name in dict.fromkeys(name for own in attributes for name in own)
        ),
        ("score", [f"{item.score:.4f}" for item in items]),
        (
            "predicted",
            ["" if item.predicted_rating is None else f"{item.predicted_rating:.2f}" for item in items],
        ),
        ("source", [item.source for item in items]),
        ("because", [in_words(item.because) for item in items]),
    ]
    if filled := [column for column in columns if any(column[1])]:
        header, cells = zip(*filled, strict=True)
        print_table(header, zip(*cells, strict=True), numeric=("#", "score", "predicted"))
    else:
        note("No item can be recommended: none is known yet, or none passes the filters.")
    if reply.variant:
        note(f"Variant {reply.variant}, list_id {reply.list_id}")
    if not reply.fresh:
        note("This list may miss the newest events; `stream-app status` shows how far learning is behind.")
