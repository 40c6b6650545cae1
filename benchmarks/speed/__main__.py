"""Time the product beside its baselines, on a Kafka and a Redis of its own. Needs Linux."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from contextlib import closing
from pathlib import Path

from benchmarks.speed import report, scenarios
from benchmarks.speed.bench import Bench
from benchmarks.speed.figures import Curve, Failed, Finding, Findings, WorkNotDone
from benchmarks.speed.generator import SHAPES
from stream_app.errors import StreamAppError

_PUBLIC_FOLDER = os.environ.get("STREAM_APP_TEST_DATA", Path(__file__).parents[3] / "shared/data")


def main() -> int:
    """Returns 1 if a scenario failed. A missed target is a finding, not a failure."""
    options = _options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = options.only or (scenarios.FULL if options.full else scenarios.SHORT)
    if options.plot:
        chosen = chosen | scenarios.named("curve")
    about = {
        "machine": report.machine(),
        "shape": options.shape,
        "ratings": options.ratings,
        "full": options.full,
    }
    print(", ".join(f"{name} {value}" for name, value in report.machine().items()), flush=True)

    directory, findings = Path(tempfile.mkdtemp(prefix="stream-app-bench-")), list[Finding]()
    size = (
        options.shape,
        options.ratings,
        options.repeats,
        options.full,
        options.seconds,
        options.interactions,
    )
    try:
        with closing(Bench(directory, options.data, *size)) as bench:
            for name, scenario in chosen.items():
                started = time.monotonic()
                print(f"\n{name}", flush=True)
                for finding in _run(bench, name, scenario):
                    findings.append(finding)
                    print(f"  {report.line(finding)}", flush=True)
                print(f"  took {time.monotonic() - started:.0f} s", flush=True)
    finally:
        failed = any(isinstance(finding, Failed) for finding in findings)
        shutil.rmtree(directory / "kafka" if failed else directory, ignore_errors=True)

    report.print_table(findings)
    if options.json:
        report.save_json(options.json, about, findings)
    if options.plot:
        report.plot(options.plot, [finding for finding in findings if isinstance(finding, Curve)])
    if failed:
        print(f"The logs are in {directory}")
    return int(failed)


def _run(bench: Bench, name: str, scenario: scenarios.Scenario) -> Findings:
    """A scenario that fails does not cost the others their figures."""
    try:
        bench.quieten()
        yield from scenario(bench)
    except Exception as error:
        if not isinstance(error, WorkNotDone | StreamAppError):
            traceback.print_exc()
        yield Failed(name, str(error) or repr(error))
        bench.unload()


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--full", action="store_true", help="every scenario but `huge`, with longer loads and more repeats")
    add("--only", type=_scenarios, metavar="NAME,NAME", help=f"of {', '.join(scenarios.ALL)}")
    add(
        "--ratings",
        type=_positive,
        default=1_000_000,
        help="how many to generate; `large` takes ten times it",
    )
    add("--interactions", type=_positive, default=Bench.interactions, help="how many `huge` takes")
    add("--shape", choices=SHAPES, default="standard", help="of the generated ratings")
    add("--data", type=Path, default=_PUBLIC_FOLDER, metavar="DIR", help="the folder of the public data sets")
    add("--repeats", type=_positive, default=3)
    add("--seconds", type=_positive, help="the length of each timed load, instead of its scenario's own")
    add("--json", type=_new_file, metavar="FILE", help="save every finding")
    add("--plot", type=_new_file, metavar="FILE", help="draw latency against load, as a PNG")
    return parser.parse_args()


def _scenarios(names: str) -> dict[str, scenarios.Scenario]:
    chosen: dict[str, scenarios.Scenario] = {}
    for name in names.split(","):
        if not scenarios.named(name):
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(scenarios.ALL)}")
        chosen |= scenarios.named(name)
    return chosen


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _new_file(text: str) -> Path:
    if not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {Path(text).parent}")
    return Path(text)


if __name__ == "__main__":
    sys.exit(main())
