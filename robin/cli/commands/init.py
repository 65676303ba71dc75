"""`robin init`: creates the files for a new project."""

from pathlib import Path

import click

from robin.integrations import scaffold
from robin.integrations.app_discovery import DJANGO_APP

_JOBS_TEMPLATE = """\
import robin

app = robin.Robin()  # Redis at ROBIN_REDIS_URL, REDIS_URL or localhost:6379


@app.job(retry=5)
def greet(name: str) -> None:
    print(f"Hello, {name}!")
"""


@click.command()
def init() -> None:
    """Write config/robin.yml, and jobs.py with a first job. Existing files are not changed."""
    if Path("manage.py").is_file():
        raise click.ClickException(
            f'This is a Django project. Add "{DJANGO_APP}" to INSTALLED_APPS, and run `python manage.py robin_install`.'
        )
    try:
        click.echo(scaffold.create(Path("config/robin.yml"), scaffold.CONFIG.format(app="app: jobs\n")))
        click.echo(
            scaffold.create(
                Path("jobs/__init__.py" if Path("jobs/__init__.py").exists() else "jobs.py"), _JOBS_TEMPLATE
            )
        )
    except OSError as error:
        raise click.ClickException(f"Can't write {error.filename}: {error.strerror}.") from None
    click.echo("Run `robin dev`, and beside it: python -c 'import jobs; jobs.greet.perform_async(\"world\")'")
