"""Imports Django's task framework: `django.tasks`, or the `django_tasks` backport before Django 6."""

from importlib import import_module
from typing import Any

import django

from robin.system import extras

_BUILT_IN = django.VERSION >= (6, 0)
_PACKAGE = "django.tasks" if _BUILT_IN else "django_tasks"
if not _BUILT_IN:
    extras.require("django-tasks", _PACKAGE, by="Before Django 6, the backend for tasks")

base: Any = import_module(f"{_PACKAGE}.base")
signals: Any = import_module(f"{_PACKAGE}.signals")
exceptions: Any = import_module(f"{_PACKAGE}.exceptions")
BaseTaskBackend: Any = import_module(f"{_PACKAGE}.backends.base").BaseTaskBackend
Task: Any = base.Task
normalize_json: Any = import_module("django.utils.json" if _BUILT_IN else "django_tasks.utils").normalize_json
