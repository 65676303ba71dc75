"""Decides whether a function still accepts every call that its promised signature accepted."""

import ast
import re
from inspect import Parameter

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def parse(signature):
    """The parameters of a printed signature, such as `(a, /, b=1, **more)`. Each default is kept as text."""
    # A class prints as <class 'module.Name'>. Its module may be private, so only its name is promised.
    source = re.sub(r"<class '(?:\w+\.)*(\w+)'>", r"\1", signature)
    source = re.sub(r"=(<[^>]*>)", lambda match: f"={match[1]!r}", source)
    arguments = ast.parse(f"def function{source}: pass").body[0].args

    def parameter(argument, kind, default=None):
        return Parameter(argument.arg, kind, default=ast.unparse(default) if default else Parameter.empty)

    positional = [(argument, Parameter.POSITIONAL_ONLY) for argument in arguments.posonlyargs]
    positional += [(argument, Parameter.POSITIONAL_OR_KEYWORD) for argument in arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    parameters = [parameter(*pair, default) for pair, default in zip(positional, defaults, strict=True)]
    if arguments.vararg:
        parameters.append(parameter(arguments.vararg, Parameter.VAR_POSITIONAL))
    for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        parameters.append(parameter(argument, Parameter.KEYWORD_ONLY, default))
    if arguments.kwarg:
        parameters.append(parameter(arguments.kwarg, Parameter.VAR_KEYWORD))
    return parameters


def breaking_changes(promised, current, keywords=None):
    """Say how the signature `current` breaks calls that `promised` allowed. An empty list means that it breaks none.

    `keywords` are the names that the promised `**kwargs` accepted, or None if it accepted any name.
    """
    old, new = parse(promised), parse(current)
    new_by_name = {parameter.name: parameter for parameter in new if parameter.kind not in _VARIADIC}
    new_positional = [parameter.name for parameter in new if parameter.kind in _POSITIONAL]
    old_kinds, new_kinds = {parameter.kind for parameter in old}, {parameter.kind for parameter in new}
    problems = []

    for position, was in enumerate(old):
        if was.kind in _VARIADIC:
            continue
        if (now := new_by_name.pop(was.name, None)) is None:
            problems.append(f"{was.name} was removed or renamed")
            continue
        if was.kind in _POSITIONAL and now.kind not in _POSITIONAL:
            problems.append(f"{was.name} became keyword-only")
        elif was.kind in _POSITIONAL and new_positional.index(was.name) != position:
            problems.append(f"{was.name} changed its position")
        if was.kind in _BY_KEYWORD and now.kind not in _BY_KEYWORD:
            problems.append(f"{was.name} became positional-only")
        if was.kind not in _BY_KEYWORD and now.kind in _BY_KEYWORD and Parameter.VAR_KEYWORD in old_kinds:
            problems.append(f"{was.name} now clashes with a keyword of the same name")
        if was.default is not Parameter.empty and now.default is Parameter.empty:
            problems.append(f"{was.name} became required")
        elif was.default is not Parameter.empty and now.default != was.default:
            problems.append(f"the default of {was.name} changed from {was.default} to {now.default}")

    for added in new_by_name.values():
        if added.default is Parameter.empty:
            problems.append(f"{added.name} is new and required")
        elif added.kind in _POSITIONAL and Parameter.VAR_POSITIONAL in old_kinds:
            problems.append(f"{added.name} takes a value that went to *args")

    if Parameter.VAR_POSITIONAL in old_kinds - new_kinds:
        problems.append("*args was removed")
    if Parameter.VAR_KEYWORD in old_kinds - new_kinds:
        if keywords is None:
            problems.append("**kwargs was removed, and it accepted any name")
        elif missing := set(keywords) - {parameter.name for parameter in new if parameter.kind in _BY_KEYWORD}:
            problems.append(f"**kwargs was removed, and these are no longer accepted: {', '.join(sorted(missing))}")
    return problems
