"""The context variables that each job starts with."""

import decimal
from collections.abc import Callable
from contextvars import Context, copy_context


def context_copier() -> Callable[[], Context]:
    """Return a function that gives a new copy of the context as it is now.

    Copies share their values, and `decimal` changes its value in place, as in `getcontext().prec = 5`. So each copy
    gets its own. Unless the app has changed its settings, `decimal` makes that itself on first use, at no cost here.
    """
    context, only_decimal, arithmetic = Context(), Context(), None
    only_decimal.run(decimal.getcontext)  # the one way to find its variable
    for variable, value in copy_context().items():
        if variable in only_decimal:
            arithmetic = value.copy()
            arithmetic.clear_flags()
        else:
            context.run(variable.set, value)
    if arithmetic is None or repr(arithmetic) == repr(decimal.Context()):
        return context.copy

    def copy_with_own_arithmetic() -> Context:
        copy = context.copy()
        copy.run(decimal.setcontext, arithmetic.copy())
        return copy

    return copy_with_own_arithmetic
