"""A learn or serve worker as a child process."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType

import msgspec
from pydantic import BaseModel, SecretStr

from stream_app.local.process import Process
from stream_app.settings import Settings

_PREFIX = "STREAM_APP_"


class Worker(Process):
    """`stream-app worker ROLE`, with exactly these settings."""

    def __init__(self, role: str, settings: Settings, log_file: Path) -> None:
        super().__init__(log_file)
        self.role = role
        self.name = f"the {role} worker"
        self.ready_text = f"ready {role} http"
        self.environment = environment_of(settings)

    def prepare(self) -> list[str]:
        # -P keeps the working directory's files from shadowing modules.
        return [sys.executable, "-P", "-m", "stream_app", "worker", self.role]

    @property
    def url(self) -> str:
        return re.findall(rf"ready {self.role} (http\S+)", self.log)[0]


def environment_of(settings: Settings) -> dict[str, str]:
    """This process's environment, changed so that a child loads `settings`. No secret is in its command."""
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith(_PREFIX)}
    return inherited | dict(_variables(settings, _PREFIX))


def _variables(group: BaseModel, prefix: str) -> Iterator[tuple[str, str]]:
    for field, value in group:
        name = prefix + field.upper()
        if isinstance(value, BaseModel):
            yield from _variables(value, f"{name}__")
        elif isinstance(value, FunctionType):
            yield name, f"{value.__module__}:{value.__qualname__}"
        elif isinstance(value, dict) and value:
            yield name, msgspec.json.encode(value).decode()
        elif field in group.model_fields_set and value is not None:
            yield name, value.get_secret_value() if isinstance(value, SecretStr) else str(value)
