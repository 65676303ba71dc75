"""The flags that commands share. One that stands for a setting is checked as that setting is."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import click

from robin.config.settings import check_setting
from robin.errors import ConfigError

Decorator: TypeAlias = Callable[[Any], Any]


def setting(name: str, *flags: str, metavar: str, help: str, multiple: bool = False) -> Decorator:
    def check(context: click.Context, parameter: click.Parameter, value: object) -> object:
        try:
            return None if value in (None, ()) else check_setting(name, value, "/".join(flags))
        except ConfigError as error:
            raise click.UsageError(str(error), context) from None

    return click.option(*flags, name, metavar=metavar, help=help, multiple=multiple, callback=check)


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among a command's flags that were given."""
    settings = {name: value for name, value in flags.items() if value is not None and name not in ("config", "verbose")}
    return {**settings, "log_level": "debug"} if flags.get("verbose") else settings


def all_of(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


of_config = all_of(
    click.option(
        "-C", "--config", metavar="FILE", help="A YAML or TOML file. [default: config/robin.yml, pyproject.toml]"
    ),
    setting("environment", "-e", "--environment", metavar="NAME", help="The config file's section to use."),
)

of_client = all_of(
    click.option("-r", "--require", "app", metavar="APP", help="pkg.module, pkg.module:app, a file or a directory."),
    setting("shard", "--shard", metavar="NAME|URL", help="Use this shard, in place of the app's own Redis."),
    of_config,
)

health_port = setting("health_port", "--health-port", metavar="PORT", help="The port for HTTP health checks.")

of_server = all_of(
    of_client,
    setting(
        "concurrency", "-c", "--concurrency", metavar="N|N-M", help="Worker threads, or a range of them. [default: 10]"
    ),
    setting("async_concurrency", "--async-concurrency", metavar="N", help="Async jobs at once. [default: 100]"),
    setting(
        "queues",
        "-q",
        "--queue",
        "--queues",
        metavar="NAME[,WEIGHT]",
        multiple=True,
        help="Queues or patterns to work: in strict order, or by weight if any has one. [default: all]",
    ),
    setting(
        "exclude_queues", "--exclude-queue", metavar="NAME", multiple=True, help="A queue or pattern to leave out."
    ),
    setting("min_priority", "--min-priority", metavar="N", help="Take no job below this priority."),
    setting("max_priority", "--max-priority", metavar="N", help="Take no job above this priority."),
    setting("only_capsules", "--capsule", metavar="NAME", multiple=True, help="Run only this capsule. [default: all]"),
    setting(
        "shutdown_timeout",
        "-t",
        "--shutdown-timeout",
        metavar="SECONDS",
        help="How long running jobs get after TERM. [default: 25]",
    ),
    setting("tag", "-g", "--tag", metavar="TEXT", help="Shown in the process title. [default: the folder's name]"),
    health_port,
    setting("log_format", "--log-format", metavar="text|json", help="[default: text]"),
    click.option("-v", "--verbose", is_flag=True, help="Log at the debug level."),
)
