"""Faults in a seeded random order, a few at a time, checked against an undisturbed run."""

import argparse
import random
import shutil
import tempfile
import time
from itertools import chain, count, islice
from pathlib import Path

from tests.faults.catalogue import FAULTS
from tests.faults.oracle import check_against_the_reference, run_checked
from tests.faults.system import ROLES, System

_MOST_WORKERS = 2


def soak(system, faults, minutes):
    """Goes through the faults in shuffled rounds, so that even a short run meets many kinds."""
    chance = system.random
    shuffled = chain.from_iterable(chance.sample(faults, len(faults)) for _ in count())
    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < 60 * minutes:
        together = list(islice(shuffled, chance.randint(1, 3)))
        print(f"{elapsed:5.0f} s  {', '.join(fault.__name__ for fault in together)}", flush=True)
        run_checked(system, *together)
        check_against_the_reference(system)
        system.dismiss(*(worker for role in ROLES for worker in system.of(role)[_MOST_WORKERS:]))


def main():
    by_name = {fault.__name__: fault for fault in FAULTS}
    parser = argparse.ArgumentParser("python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--minutes", type=float, default=20, help="start no fault after this long")
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name), metavar="FAULT")
    options = parser.parse_args()

    directory = Path(tempfile.mkdtemp(prefix="stream-app-soak-"))
    print(f"Seed {options.seed}. After a failure, the logs stay in {directory}.", flush=True)
    with System(directory, options.seed) as system:
        soak(system, [by_name[name] for name in options.only], options.minutes)
    shutil.rmtree(directory)
    print(f"Passed, with {len(system.traffic.ledger):,} events and {len(system.traffic.replies):,} requests.")
    for what, seconds in system.timings.items():
        print(f"{what}: {', '.join(f'{each:.1f}' for each in seconds)} s")


if __name__ == "__main__":
    main()
