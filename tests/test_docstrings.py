"""Everything public has a whole numpydoc docstring, whose examples print what they show."""

import doctest
import inspect
import re
import typing

import pytest

import credibly as cr
import credibly.sklearn
from credibly.model.prior import AUXILIARIES

PUBLIC = {
    name: getattr(module, name)
    for module in (cr, cr.metrics, credibly.sklearn)
    for name in module.__all__
    if callable(getattr(module, name))
}
# A verb makes these, so they have no parameters for a user to give.
RESULTS = cr.Fit, cr.Posterior, cr.Samples, cr.PriorPredictive, cr.Distribution
RESULTS += cr.Comparison, cr.Diagnostics, cr.Loo, cr.PredictiveCheck, cr.Segments, cr.GroupEffects
RESULTS += cr.FitComparison, cr.Estimates, cr.Test


def our_methods(kind):
    for name, member in inspect.getmembers(kind, inspect.isroutine):
        is_ours = (getattr(member, "__module__", None) or "").startswith("credibly.")
        if is_ours and not name.startswith("_"):
            yield member


def documented(text):
    """The names in its Parameters section."""
    section = re.search(r"Parameters\n-+\n(.*?)(\n\n\w+\n---|\Z)", text, re.DOTALL)
    entries = re.findall(r"^[*\w, .]+", section[1] if section else "", re.MULTILINE)
    return {name for entry in entries if entry[0] != " " for name in re.findall(r"\w+", entry)}


every = pytest.mark.parametrize("public", PUBLIC.values(), ids=PUBLIC)


@every
def test_the_sections_are_there(public):
    text = inspect.getdoc(public)
    assert "Examples\n---" in text
    if inspect.isfunction(public):
        assert "Returns\n---" in text
    if public in RESULTS or (inspect.isclass(public) and issubclass(public, Exception)):
        return
    # A family may declare any further parameter of a Prior.
    declared = AUXILIARIES if public is cr.Prior else ()
    assert set(inspect.signature(public).parameters) <= documented(text) | {*declared}


@every
def test_the_examples_print_what_they_show(public):
    runner, failures = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), []
    for one in {public, *(our_methods(public) if inspect.isclass(public) else ())}:
        text = inspect.getdoc(one) or ""
        example = doctest.DocTestParser().get_doctest(text, {}, one.__qualname__, None, None)
        runner.run(example, out=failures.append)
    assert runner.tries
    assert not failures, "\n".join(failures)


@every
def test_no_documented_argument_may_be_anything(public):
    for function in [public] if inspect.isfunction(public) else our_methods(public):
        if not documented(inspect.getdoc(function) or ""):
            continue
        hints = inspect.get_annotations(function)
        vague = [
            name for name, hint in hints.items() if hint in (typing.Any, "Any") and name != "return"
        ]
        assert not vague, function.__qualname__
