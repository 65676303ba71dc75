"""The Django `AppConfig` that sets up Robin when Django starts."""

from django.apps import AppConfig, apps
from django.utils.module_loading import module_has_submodule

from robin.integrations.django.project import get_app


class RobinConfig(AppConfig):
    """The configuration that Django loads for "robin.integrations.django" in `INSTALLED_APPS`."""

    name = "robin.integrations.django"
    label = "robin"
    verbose_name = "Robin"

    def ready(self) -> None:
        """Include the `jobs` and `tasks` modules of every installed app.

        They are imported only when they are needed, which may never happen in a web process.
        """
        for app_config in apps.get_app_configs():
            for name in ("jobs", "tasks"):
                if app_config is not self and module_has_submodule(app_config.module, name):
                    get_app().include(f"{app_config.name}.{name}")
        get_app()  # report a wrong setting at startup
