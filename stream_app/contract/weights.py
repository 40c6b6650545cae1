"""What the blend has learned, as Redis, an export and `tune` hold it. `ranking/net.py` has the formula."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from stream_app.errors import StreamAppError

UNITS = 32
# Lists with and without the user's own items are judged apart. `repeats: only` goes with `allow`.
Mode = Literal["never", "allow"]

Number = Annotated[float, Meta(ge=-1e6, le=1e6)]
ByUnit = Annotated[list[Number], Meta(min_length=UNITS, max_length=UNITS)]
Count = Annotated[int, Meta(ge=0, lt=2**52)]
Rate = Annotated[float, Meta(ge=0, le=1)]


class Input(Struct):
    """A signal's usual value, its weight in the score itself, and its weight in each hidden unit."""

    mean: Number
    linear: Number
    hidden: ByUnit


class Parameters(Struct):
    inputs: dict[str, Input]
    biases: ByUnit
    outputs: ByUnit


class LiveHitRate(Struct):
    """How often, of late, a user's next choice was in their top 10. `choices` counts all that were tried."""

    blend: Rate = 0
    fixed: Rate = 0
    trending: Rate = 0
    choices: Count = 0


class Weights(Struct):
    """One version. `leads` are in hits over the fixed weights, and `in_use` says where these ones rank."""

    version: Count = 0
    examples: Count = 0
    parameters: Parameters | None = None
    leads: dict[Mode, Number] = {}
    in_use: list[Mode] = []
    live_hit_rate: LiveHitRate | None = None


def read_weights_file(path: Path) -> Weights:
    try:
        weights = msgspec.json.decode(path.read_text("utf-8-sig"), type=Weights)
    except (OSError, ValueError, RecursionError) as error:
        raise StreamAppError(f"cannot read the weights in {path}: {error}") from None
    if not weights.parameters:
        raise StreamAppError(f"{path} holds no learned weights; `tune --save-weights` writes them")
    return weights
