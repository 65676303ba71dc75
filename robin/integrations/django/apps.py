"""Joins Django's start-up."""

from django.apps import AppConfig, apps
from django.utils.module_loading import module_has_submodule

from robin.integrations.django.project import get_app


class RobinConfig(AppConfig):
    name = "robin.integrations.django"
    label = "robin"
    verbose_name = "Robin"

    def ready(self) -> None:
        """The modules are imported when they are first needed, which in a web process may be never."""
        for app_config in apps.get_app_configs():
            for name in ("jobs", "tasks"):
                if app_config is not self and module_has_submodule(app_config.module, name):
                    get_app().include(f"{app_config.name}.{name}")
        get_app()  # a wrong setting shows now
