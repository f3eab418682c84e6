"""`make bench`: prints the tables of docs/performance.md. Run it on Linux, with nothing else running."""

import tempfile
from argparse import ArgumentParser

from tests.support.servers import KafkaBroker

from . import commands, delay, ingest, scale, serving

PARTS = {
    "peers": ingest.benchmark_peers,
    "paths": ingest.benchmark_ingest_paths,
    "routes": serving.benchmark_routes,
    "delay": delay.benchmark_delay,
    "scale": scale.benchmark_scale,
    "commands": commands.benchmark_commands,
}

parser = ArgumentParser(prog="make bench ARGS=", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--events", type=int, default=1_000_000, help="in a flat stream; half as many in lists")
parser.add_argument("--items", type=int, default=1_000_000, help="in the large catalogue")
args = parser.parse_args()
if unknown := set(args.parts) - PARTS.keys():
    parser.error(f"unknown PART {min(unknown)!r}; choose from {', '.join(PARTS)}")

with tempfile.TemporaryDirectory() as directory, KafkaBroker(directory) as broker:
    for name in args.parts or PARTS:
        PARTS[name](broker, args)
