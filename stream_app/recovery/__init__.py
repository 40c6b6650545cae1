"""How work goes on after a failure: from a bookmark, once the outage is over."""
