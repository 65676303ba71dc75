import shutil
import tempfile
from pathlib import Path

import click

from chaos import trial
from chaos.topologies import TOPOLOGIES


@click.command()
@click.argument("topologies", nargs=-1, type=click.Choice(list(TOPOLOGIES)))
@click.option("--jobs", default=1_000_000, type=click.IntRange(1), show_default=True, help="Accepted jobs, in all.")
@click.option("--faults", default=200, type=click.IntRange(0), show_default=True, help="Faults, in all.")
@click.option("--seed", default=1, show_default=True)
def main(topologies: tuple[str, ...], jobs: int, faults: int, seed: int) -> None:
    """Run a mixed load through random faults, on private servers, and check that nothing is lost."""
    chosen, failed = topologies or tuple(TOPOLOGIES), False
    for number, topology in enumerate(chosen):
        folder = Path(tempfile.mkdtemp(prefix=f"robin-chaos-{topology}-"))
        print(f"{topology}: logs are in {folder} until it passes.", flush=True)
        shares = {"jobs": -(-jobs // len(chosen)), "faults": -(-faults // len(chosen))}
        report = trial.run(topology, folder, **shares, seed=seed + number)
        print(
            f"  {report.accepted:,} jobs accepted and {report.in_doubt:,} in doubt, {report.faults.total()} faults, "
            f"{report.extra_runs:,} extra runs, back at work within {report.longest_pause:.2f} s.\n"
            f"  {', '.join(f'{name} {count}' for name, count in sorted(report.faults.items()))}\n"
            f"  {len(report.problems):,} problems",
            *report.problems[:20],
            sep="\n  ",
            flush=True,
        )
        if report.problems:
            failed = True
        else:
            shutil.rmtree(folder)
    raise SystemExit(failed)


main()
