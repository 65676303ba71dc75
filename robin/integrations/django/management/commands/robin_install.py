"""`manage.py robin_install`."""

from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from robin.integrations import scaffold


class Command(BaseCommand):
    help = "Writes config/robin.yml. Running it again changes nothing."
    requires_system_checks = ()

    def handle(self, *args: Any, **given: Any) -> None:
        self.stdout.write(scaffold.create(Path("config/robin.yml"), scaffold.CONFIG.format(app="")))
