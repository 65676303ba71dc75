"""The command `manage.py robin_job`, which generates a job and its test."""

import ast
import json
import keyword
from pathlib import Path
from typing import Any

import yaml
from django.apps import apps
from django.core.management import BaseCommand, CommandError, CommandParser

from robin.errors import ConfigError
from robin.integrations import scaffold
from robin.jobs import options
from robin.model.text import quoted, unknown_name_message

_IMPORT = "from robin.integrations.django import app\n"
_JOB_TEMPLATE = '''

@app.job{options}
def {name}() -> None:
    """Push it with {name}.perform_async(). It may run twice, so make that harmless."""
'''
_TEST_TEMPLATE = """\
import robin.testing
from django.test import TestCase
from robin.integrations.django import app

from {module} import {name}


class {title}Test(TestCase):
    def test_it_runs(self):
        with robin.testing.fake(app) as jobs:
            {name}.perform_async()
            self.assertEqual(len(jobs.of({name})), 1)
            self.assertEqual(jobs.drain(), 1)
"""


class Command(BaseCommand):
    """Adds a job to a Django app's jobs module, and writes a test file for it."""

    help = "Adds a job to an app's jobs.py, and writes its test. Running it again changes nothing."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("label", help="The app's label.")
        parser.add_argument("name", help="The job's name, such as send_receipt.")
        parser.add_argument("pairs", nargs="*", metavar="OPTION=VALUE", help="Such as queue=low retry=5.")

    def handle(self, *args: Any, **arguments: Any) -> None:
        app_configs, name = {config.label: config for config in apps.get_app_configs()}, arguments["name"]
        if (app_config := app_configs.get(arguments["label"])) is None:
            raise CommandError(unknown_name_message("app", arguments["label"], app_configs))
        if not name.isidentifier() or keyword.iskeyword(name) or name in ("app", "robin"):
            raise CommandError(f"{quoted(name)} can't be a job's name. Choose one such as send_receipt.")
        folder = Path(app_config.path)
        file = folder / "jobs/__init__.py" if (folder / "jobs/__init__.py").is_file() else folder / "jobs.py"
        self.stdout.write(
            _add_job(file, name, _JOB_TEMPLATE.format(name=name, options=_decorator_arguments(arguments["pairs"])))
        )
        test = _TEST_TEMPLATE.format(module=f"{app_config.name}.jobs", name=name, title=name.title().replace("_", ""))
        tests = folder / "tests" if (folder / "tests").is_dir() else folder
        self.stdout.write(scaffold.create(tests / f"test_{name}_job.py", test))


def _add_job(file: Path, name: str, code: str) -> str:
    """Add a job's code to a file, unless the name is already used there. Return a message for the user."""
    if not file.exists():
        return scaffold.create(file, _IMPORT + code)
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except SyntaxError as error:
        raise CommandError(f"{scaffold.display_path(file)} has a syntax error on line {error.lineno}.") from None
    names = {getattr(node, "asname", None) or getattr(node, "name", None) for node in nodes}
    names |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    if name in names:
        return f"Kept {scaffold.display_path(file)}, which has {name} already"
    return scaffold.append(file, code if "app" in names else f"\n\n{_IMPORT}{code}")


def _decorator_arguments(pairs: list[str]) -> str:
    """Turn OPTION=VALUE pairs into the source code of `@app.job`'s arguments. An option without a value is True."""
    try:
        job_options = {
            name: _parse_option_value(name, text) if equals else True
            for name, equals, text in (pair.partition("=") for pair in pairs)
        }
        options.check(job_options, options.JOB_OPTIONS)
    except ConfigError as error:
        raise CommandError(str(error)) from None
    keywords = [
        f"{name}={json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)}"
        for name, value in job_options.items()
    ]
    return f"({', '.join(keywords)})" if keywords else ""


def _parse_option_value(name: str, text: str) -> object:
    """Parse an option's text as a list, a number or a boolean where that applies. Otherwise keep it as text."""
    if name in ("tags", "aliases", "unique_args"):
        return text.split(",")
    try:
        value = yaml.safe_load(text)
    except yaml.YAMLError:
        return text
    return value if isinstance(value, int | float) else text
