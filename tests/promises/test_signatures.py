"""Which changes to a signature the surface test allows."""

import pytest

from tests.promises.signatures import breaking_changes


@pytest.mark.parametrize(
    ("promised", "current"),
    [
        ("(a, /, b=1, *more, c, d=(), **named)", "(a, /, b=1, *more, c, d=(), **named)"),
        ("(a)", "(a, b=1)"),
        ("(a)", "(a, *, b=1)"),
        ("(a)", "(a, *args, **kwargs)"),
        ("(a)", "(a=1)"),
        ("(a, /)", "(a)"),
        ("(*, a, b)", "(*, b, a)"),
        ("(*, a)", "(a)"),
        ("(*args, **given)", "(*values, **options)"),
        ("(**options)", "(*, queue=None, **options)"),
        ("(kind=<class 'robin.old.Task'>)", "(kind=<class 'robin.new.Task'>)"),
        ("(call=<function f>, text='a, b=(')", "(call=<function f>, text='a, b=(', more=None)"),
    ],
)
def test_a_compatible_change_passes(promised, current):
    assert breaking_changes(promised, current) == []


@pytest.mark.parametrize(
    ("promised", "current", "problems"),
    [
        ("(a, b=1)", "(a)", ["b was removed or renamed"]),
        ("(a, b=1)", "(a, c=1)", ["b was removed or renamed"]),
        ("(a, *, b=1)", "(a, **named)", ["b was removed or renamed"]),
        ("(a=1)", "(a)", ["a became required"]),
        ("(a)", "(a, *, b)", ["b is new and required"]),
        ("(a=1)", "(a=2)", ["the default of a changed from 1 to 2"]),
        ("(a=1)", "(a=True)", ["the default of a changed from 1 to True"]),
        ("(a=<class 'robin.A'>)", "(a=<class 'robin.B'>)", ["the default of a changed from A to B"]),
        ("(a, b)", "(b, a)", ["a changed its position", "b changed its position"]),
        ("(a=1)", "(b=1, a=1)", ["a changed its position"]),
        ("(a, b=1)", "(a, *, b=1)", ["b became keyword-only"]),
        ("(a)", "(a, /)", ["a became positional-only"]),
        ("(a, /, **named)", "(a, **named)", ["a now clashes with a keyword of the same name"]),
        ("(*args)", "(a=1, *args)", ["a takes a value that went to *args"]),
        ("(*args)", "()", ["*args was removed"]),
        ("(**named)", "(*, a=1)", ["**kwargs was removed, and it accepted any name"]),
    ],
)
def test_a_breaking_change_is_named(promised, current, problems):
    assert breaking_changes(promised, current) == problems


@pytest.mark.parametrize(
    ("current", "problems"),
    [
        ("(*, queue=None, retry=True)", []),
        ("(*, queue=None, retry=True, tags=())", []),
        ("(*, queue=None)", ["**kwargs was removed, and these are no longer accepted: retry"]),
        ("(*, queue=None, retry)", ["retry is new and required"]),
    ],
)
def test_kwargs_may_be_replaced_by_every_name_that_it_accepted(current, problems):
    assert breaking_changes("(**options)", current, keywords={"queue", "retry"}) == problems
