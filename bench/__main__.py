import os
import platform
from contextlib import ExitStack
from importlib import metadata

import click

from bench import backlog, batches, capsules, deploys, latency, limits, sizing, throughput
from bench.rig import PEERS, Rig

_PARTS = {
    "throughput": throughput.run,
    "latency": latency.run,
    "capsules": capsules.run,
    "limits": limits.run,
    "batches": batches.run,
    "sizing": sizing.run,
    "backlog": backlog.run,
    "deploys": deploys.run,
    "leaks": deploys.leaks,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
@click.option("--peer", "peers", multiple=True, type=click.Choice(PEERS, case_sensitive=False), help="[default: all]")
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True, help="Samples behind each median.")
def main(parts: tuple[str, ...], peers: tuple[str, ...], rounds: int) -> None:
    """Measure Robin and its peers on a private Redis. Keep the machine otherwise idle."""
    with ExitStack() as stack:
        rig = Rig(stack, peers or PEERS)
        versions = ", ".join(f"{peer} {metadata.version(peer)}" for peer in peers or PEERS)
        print(
            f"{len(os.sched_getaffinity(0))} {platform.machine()} cores, Python {platform.python_version()}, "
            f"Redis {rig.redis.info('server')['redis_version']}, {versions}."
        )
        for part in parts or _PARTS:
            _PARTS[part](rig, rounds)


main()
