"""A small bookshop on real workers, and a plain HTTP caller with full control of the headers."""

import http.client
import json
from dataclasses import dataclass
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.books import CATEGORIES, RATINGS
from tests.harness import eventually


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.status, self.json["error"]["code"]

    @property
    def message(self):
        return self.json["error"]["message"]


class Http:
    def __init__(self, url, token=None):
        self.url = url
        self.address = urlsplit(url).netloc
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def call(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection(self.address, timeout=30)
        try:
            connection.request(method, path, body, self.headers | (headers or {}))
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.call("GET", path, headers=headers)

    def post(self, path, message, headers=None):
        body = message if isinstance(message, bytes) else json.dumps(message)
        return self.call("POST", path, body, {"Content-Type": "application/json"} | (headers or {}))

    def publish(self, topic, events):
        answer = self.post(f"/events/{topic}", events)
        assert answer.status == 202, answer.body

    def listed(self, **request):
        return [item["item_id"] for item in self.post("/recommend", request).json["items"]]

    def metrics(self):
        """Each sample's value, by its name followed by its label's value."""
        families = text_string_to_metric_families(self.get("/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples]
        return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}

    def settle(self):
        """Wait until the sums and the rows reflect all that was published."""

        def settled():
            now = self.metrics()
            return now.get("stream_app_lag_records") == now.get("stream_app_stale_rows") == 0

        eventually(settled)


def stock(shop):
    items = [{"item_id": id, "title": id.title(), "categories": paths} for id, paths in CATEGORIES.items()]
    ratings = [
        {"user_id": user_id, "item_id": item_id, "rating": rating}
        for user_id, rated in RATINGS.items()
        for item_id, rating in rated.items()
    ]
    shop.publish("items", items)
    shop.publish("ratings", ratings)
    shop.settle()
    return shop
