"""Checks that a function can be a job, and derives a job's default name."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from robin.errors import DefinitionError

_MAIN_MODULES = ("__main__", "__mp_main__")


def function_of(target: object) -> Callable[..., Any]:
    """Return the plain function behind a function or method, or raise `DefinitionError` if it can't be a job."""
    is_wrapped_method = isinstance(target, staticmethod | classmethod)
    if inspect.ismethod(target) and not isinstance(target.__self__, type):
        raise instance_method_error(target.__qualname__)
    function = target.__func__ if is_wrapped_method or inspect.ismethod(target) else target  # type: ignore[attr-defined]
    if isinstance(function, str):
        raise DefinitionError(f"A job's name is a keyword: write @app.job(name={function!r}).")
    if not inspect.isfunction(function):
        what = f"The class {function.__name__}" if isinstance(function, type) else f"A {type(function).__name__} object"
        raise DefinitionError(
            f"{what} can't be a job: only functions, static and class methods, and IterableJob's subclasses can. "
            "Write a function that calls it, and make that the job."
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError(
            f"{function.__qualname__} is a generator, so calling it would run nothing. "
            "Write a function that loops over it, and make that the job."
        )
    if function is target and _is_defined_in_class(function):
        first_parameter = next(iter(inspect.signature(function).parameters), None)
        if first_parameter == "self":
            raise instance_method_error(function.__qualname__)
        if first_parameter == "cls":
            raise DefinitionError(f"To make {function.__qualname__} a job, put the job decorator above @classmethod.")
    return function


def instance_method_error(qualname: str) -> DefinitionError:
    """Build the error for an attempt to make an instance method a job."""
    return DefinitionError(
        f"{qualname} is an instance method, and an instance can't travel through Redis. "
        "Make it a static or class method that takes the instance's id, or on a Django model, use @model_job."
    )


def default_name(function: Callable[..., Any]) -> str:
    """Return `module.qualname`. For a script, `__main__` is replaced by the name that a worker would import it by."""
    if function.__name__ == "<lambda>":
        raise DefinitionError("A lambda has no name for workers to know it by. Use def, or give it name=.")
    module = function.__module__
    if module in _MAIN_MODULES:
        spec, file = getattr(sys.modules.get(module), "__spec__", None), _file_of(function)
        module = spec.name if spec else locate(file)[1] if file else module
    if module in _MAIN_MODULES:
        raise DefinitionError(
            f"{function.__qualname__} is not in a module that a worker can import. Move it to one, or give it name=."
        )
    return f"{module}.{function.__qualname__}"


def locate(file: Path) -> tuple[Path, str]:
    """Return the directory that must be on `sys.path` to import `file`, and the module's name from there."""
    folder, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (folder / "__init__.py").is_file() and folder != folder.parent:
        folder, parts = folder.parent, [folder.name, *parts]
    return folder, ".".join(parts)


def other_names(function: Callable[..., Any]) -> set[str]:
    """Return the other default names that this job may have in other processes.

    The module name of a file that is not in a package depends on the directory from which it is imported.
    """
    if (file := _file_of(function)) is None:
        return set()
    modules = {locate(file)[1]}
    if file.is_relative_to(Path.cwd()):
        modules.add(".".join(file.relative_to(Path.cwd()).with_suffix("").parts))
    return {f"{module}.{function.__qualname__}" for module in modules}


def _file_of(function: Callable[..., Any]) -> Path | None:
    """Return the file that defines a function or class, or None if it was defined interactively."""
    if isinstance(function, type):
        file = getattr(sys.modules.get(function.__module__), "__file__", None)
    else:
        file = inspect.unwrap(function).__globals__.get("__file__")
    return Path(file).absolute() if file and not file.startswith("<") else None


def _is_defined_in_class(function: Callable[..., Any]) -> bool:
    outer = function.__qualname__.rpartition(".")[0]
    return bool(outer) and not outer.endswith("<locals>")
