"""The topics of one namespace."""

import re

from stream_app.contract.messages import EVENT_TYPES


class Topics:
    def __init__(self, namespace: str) -> None:
        self.event_types = {f"{namespace}.{name}": event_type for name, event_type in EVENT_TYPES.items()}
        self.inputs = list(self.event_types)
        self.ratings, self.feedback, self.interactions, self.items, self.users = self.inputs
        self.requests = f"{namespace}.recommend-requests"
        self.replies = f"{namespace}.recommendations"
        self.dead_letters = f"{namespace}.dead-letters"
        # Made only when it is first needed.
        self.holdings = f"{namespace}.holdings"
        self.all = [*self.inputs, self.requests, self.replies, self.dead_letters]
        # Those with the `partitions` setting's number of them; the others have one.
        self.busy = (self.ratings, self.interactions, self.requests)
        # Their records are of no use once they have been read.
        self.short_lived = (self.requests, self.replies)
        # Erasures and marks win against other events of the same millisecond.
        self.winning_ties = (self.users, self.feedback)

    def may_reply_to(self, topic: str) -> bool:
        """Whether the name is one that a request may give. Others would let it write to any topic."""
        return len(topic) < 250 and bool(
            re.fullmatch(rf"{re.escape(self.replies)}(\.[\w.-]*)?", topic, re.ASCII)
        )
