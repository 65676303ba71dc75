"""The command `manage.py robin_install`, which sets up Robin in a Django project."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from robin.integrations import scaffold

_MODULE = "robin.integrations.django.dashboard"
_ROUTE = f"""
from {_MODULE} import mount as robin_dashboard  # noqa: E402

urlpatterns = [robin_dashboard("robin/"), *urlpatterns]  # for staff only
"""


class Command(BaseCommand):
    """Writes the config file, and adds the dashboard to the project's URLs."""

    help = (
        "Writes config/robin.yml, and adds the dashboard to the URLs, for staff only. Running it again changes nothing."
    )
    requires_system_checks = ()

    def handle(self, *args: Any, **arguments: Any) -> None:
        self.stdout.write(scaffold.create(Path("config/robin.yml"), scaffold.CONFIG.format(app="")))
        self.stdout.write(_add_dashboard())


def _add_dashboard() -> str:
    """Append the dashboard's route to the root URL module if possible, and return a message for the user."""
    spec = find_spec(settings.ROOT_URLCONF) if getattr(settings, "ROOT_URLCONF", None) else None
    if not (spec and spec.origin):
        return "The project has no ROOT_URLCONF, so the dashboard was not added"
    if _MODULE.encode() in (file := Path(spec.origin)).read_bytes():
        return f"Kept {scaffold.display_path(file)}, which has the dashboard already"
    if find_spec("werkzeug") is None:
        return "The dashboard was not added. Install robin-jobs[web], and run this again"
    return f"{scaffold.append(file, _ROUTE)}: the dashboard is at /robin/"
