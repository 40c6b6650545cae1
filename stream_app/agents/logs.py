"""A worker's log lines."""

import json
import logging
import time

from stream_app.settings import Settings


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": self.formatTime(record, self.datefmt),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def set_up_logging(settings: Settings) -> None:
    formatter_type = _JsonLines if settings.log_format == "json" else logging.Formatter
    formatter = formatter_type("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    # Libraries stay at this level even when we are asked for more: their debug lines hold logins and events.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    # aiokafka logs dozens of lines a second during an outage, which we report once.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    # Faust would give a traceback for each failure, which we report once, and in a line if it is the user's.
    for name in ("faust", "mode"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    logging.getLogger("stream_app").setLevel(settings.log_level.upper())
