"""Django integration. Add this module to `INSTALLED_APPS`, and import the project's `app` from it."""

from typing import TYPE_CHECKING

from robin.system import extras

extras.require("django", "django", by=__name__)

from robin.app import Robin  # noqa: E402
from robin.integrations.django.methods import model_job  # noqa: E402
from robin.integrations.django.project import get_app, install  # noqa: E402

__all__ = ["app", "install", "model_job"]

if TYPE_CHECKING:
    app: Robin
    """The project's app, configured by the Django setting `ROBIN`. It is created on first use."""
else:

    def __getattr__(name: str) -> Robin:
        """Create `app` on first use, because Django's settings may not be ready when this module is imported."""
        if name != "app":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return get_app()
