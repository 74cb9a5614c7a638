"""How much a predictor changes the mean response, on average over some rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, product
from typing import Any, cast

import numpy as np

from credibly.data.groups import as_unseen, with_slopes_of
from credibly.data.new_rows import read_given
from credibly.data.rows import NewRows
from credibly.data.schema import Schema
from credibly.data.variables import Variable, read_values
from credibly.errors import InputError, UndefinedError, listed
from credibly.formula.codings import Dummies
from credibly.formula.derivatives import derivative, has_steps, inputs_of, term_slopes
from credibly.formula.expansion import Expansion
from credibly.formula.expression import ColumnsByName, Expression, by_name
from credibly.formula.syntax import quoted
from credibly.numeric import Array, filled
from credibly.options import flag, position, several
from credibly.prediction.draws import totals
from credibly.questions.estimates import Estimates
from credibly.questions.uncertainty import Uncertainty
from credibly.results.table import unused_heading
from credibly.tables.text import label_text

# Of rows by columns, at one time.
MAX_HELD_VALUES = 1 << 21
MAX_SUBSETS = 200
# Of a central difference in the linear predictors.
STEP = 1e-4

Setting = tuple[dict[str, str], dict[int, float]]
"""Some predictors' values: as labels by name, and as numbers by position."""


@dataclass(frozen=True, eq=False)
class Averager:
    """Averages over some rows, in each draw. Its answers are classes by draws."""

    result: Any
    uncertainty: Uncertainty
    given: Array
    """The predictors, before any terms are made from them."""
    beside: NewRows
    weights: Array
    chosen: Any
    held: dict[int, float]
    """The value in every row of some predictors, by position."""

    def _blocks(self, held: dict[int, float]) -> Iterator[tuple[Array, NewRows, Array]]:
        schema, total = self.result.model.schema, self.weights[self.chosen].sum()
        length = max(MAX_HELD_VALUES // max(schema.width, 8), 256)
        for start in range(0, len(self.chosen), length):
            some = self.chosen[start : start + length]
            is_run = some[-1] - some[0] + 1 == len(some)
            some = slice(some[0], some[-1] + 1) if is_run else some
            given = np.array(self.given[some], np.float64, copy=True if held else None)
            for column, value in held.items():
                given[:, column] = value
            rows = self.beside.take(some)._replace(x=schema.expand(given))
            rows = rows._replace(grouped=with_slopes_of(schema, rows.grouped, given))
            if self._offset is not None and held.keys() & self._in_offset:
                rows = rows._replace(offset=self._offset(self._by_name(given), True))
            yield given, rows, self.weights[some] / total

    def _by_name(self, given: Array) -> ColumnsByName:
        schema = self.result.model.schema
        return by_name(given, schema.given.names, schema.input_kinds)

    @cached_property
    def _offset(self) -> Expression | None:
        """In the frame's columns, if it was made from those."""
        schema = self.result.model.schema
        if schema.derived_offset is not None:
            return cast(Expression, schema.derived_offset.value)
        named = dict(schema.side_columns)
        if "exposure" in named:
            return Expression(f"log({quoted(named['exposure'])})")
        return Expression(quoted(named["offset"])) if "offset" in named else None

    @cached_property
    def _in_offset(self) -> set[int]:
        """The predictors that move the offset too."""
        names = self.result.model.schema.given.names
        read = () if self._offset is None else self._offset.tree.names
        return {names.index(name) for name in read if name in names}

    def check_offset(self, moved: Iterable[int]) -> None:
        if not (self._offset and self._in_offset.intersection(moved)):
            return
        if len(self._in_offset) < len(self._offset.tree.names):
            raise UndefinedError(
                f"The offset, {self._offset.text}, mixes that predictor with other columns. "
                "Compare predict() at two of its values."
            )

    def _offset_slopes(self, given: Array, column: int) -> Any:
        if self._offset is None or column not in self._in_offset:
            return 0.0
        name = self.result.model.schema.given.names[column]
        return derivative(self._offset, self._by_name(given), name)

    def _totals(self, rows: NewRows, weightings: Array, of_slopes: bool = False) -> Array:
        mixture = self.result.predictor.averaged(self.uncertainty.draws, rows)
        return totals(mixture, weightings, of_slopes)

    def _total(self, rows: NewRows, weights: Array) -> Any:
        return self._totals(rows, weights[None])[0]

    def _unfixed(self, *designs: Array) -> float:
        """NaN if any row depends on what the data do not fix, and otherwise zero."""
        unfixed = self.result.predictor.unfixed
        is_broken = unfixed is not None and any(unfixed.broken_by(x).any() for x in designs)
        return np.nan if is_broken else 0.0

    def mean(self, column: int, value: float) -> Any:
        """With one predictor set to a value."""
        return sum(
            self._total(rows, weights) + self._unfixed(rows.x)
            for _, rows, weights in self._blocks(self.held | {column: value})
        )

    def slopes(self, columns: list[int]) -> Any:
        """For each of some predictors."""
        model, draws = self.result.model, self.uncertainty.draws
        has_slopes = any(one.slopes for one in model.schema.groupings)
        has_one_line = model.layout.is_simple and not has_slopes
        found = np.zeros((len(columns), model.family.class_count or 1, len(draws)))
        for given, rows, weights in self._blocks(self.held) if columns else ():
            overall = None
            for total, column in zip(found, columns, strict=True):
                places, slopes = self._design_slopes(model.schema.expansion, given, column)
                if not has_one_line or self.result.predictor.unfixed is not None:
                    moves = np.zeros(rows.x.shape)
                    moves[:, places] = slopes
                    total += self._unfixed(rows.x, np.asarray(rows.x) + self._spans[column] * moves)
                if not has_one_line:
                    total += self._differences(given, rows, weights, moves, column)
                    continue
                if np.all(slopes == slopes[0]):
                    # One pass serves all the predictors that enter in a straight line.
                    if overall is None:
                        overall = self._totals(rows, weights[None], True)[0]
                    each = slopes[0][:, None] * overall
                else:
                    each = self._totals(rows, slopes.T * weights, True)[:, 0]
                total += _weighted_sums(each.T, draws.coefficients[:, np.add(places, 1)])
                if column in self._in_offset:
                    weighting = weights * self._offset_slopes(given, column)
                    total += self._totals(rows, weighting[None], True)[0]
        return found

    @cached_property
    def _spans(self) -> Any:
        """Of each predictor's training values."""
        schema = self.result.model.schema
        spans = self.result.model.statistics.sds
        spans = spans if schema.expansion is None else np.ptp(schema.expansion.ranges, axis=1)
        return np.where(spans > 0, spans, 1.0)

    def _design_slopes(
        self, expansion: Expansion | None, given: Array, column: int
    ) -> tuple[Any, Array]:
        """The columns that a predictor moves, and their slopes: in each row, or once for all."""
        if expansion is None:
            return [column], np.ones((1, 1))
        name, places, slopes = expansion.inputs[column], list[int](), [np.empty((len(given), 0))]
        columns = self._by_name(given)
        starts = accumulate((term.size for term in expansion.terms), initial=0)
        for term, start in zip(expansion.terms, starts, strict=False):
            if name in inputs_of(term):
                places += range(start, start + term.size)
                slopes.append(term_slopes(term, columns, name))
        return np.array(places, np.intp), np.hstack(slopes)

    def _differences(
        self, given: Array, rows: NewRows, weights: Array, moves: Array, column: int
    ) -> Any:
        """The slopes' weighted sum, from a short step along the columns' own `moves`."""
        model, of_groups = self.result.model, []
        for grouping, own in zip(model.schema.groupings, rows.grouped or (), strict=True):
            of_groups.append(np.zeros(own.slopes.shape))
            if grouping.slopes is not None:
                places, slopes = self._design_slopes(grouping.slopes, given, column)
                of_groups[-1][:, places] = slopes
        of_offset = self._offset_slopes(given, column)
        # The mean of an additive response is linear in the columns, so any step is exact.
        steps = np.full(len(moves), float(self._spans[column]))
        if not model.family.is_additive or column in self._in_offset:
            lines = np.transpose([line[1:, 0] for line in self.result.predictor.lines])
            rates = np.abs(moves @ lines)
            rates = rates.max(axis=1) + np.abs(of_offset)
            steps = STEP / (rates + 1 / steps)

        def total(by: Array) -> Any:
            pairs = zip(rows.grouped or (), of_groups, strict=True)
            grouped = tuple(own._replace(slopes=own.slopes + by * move) for own, move in pairs)
            moved = rows._replace(x=np.asarray(rows.x) + by * moves, grouped=grouped or None)
            if column in self._in_offset:
                moved = moved._replace(offset=rows.offset + by[:, 0] * of_offset)
            return self._total(moved, weights / (2 * steps))

        return total(steps[:, None]) - total(-steps[:, None])


def _weighted_sums(weights: Array, coefficients: Array) -> Any:
    try:
        with np.errstate(over="raise"):
            return np.vecdot(weights, coefficients)
    except FloatingPointError:
        raise InputError("A slope is too large for float64. Change the units of X or y.") from None


@np.errstate(invalid="ignore")
def average_effects(
    result: Any, predictor: Any, between: Any, by: Any, at: Any, data: Any, **beside_data: Any
) -> Estimates:
    schema, uncertainty = result.model.schema, Uncertainty.of(result)
    names = schema.given.names
    chosen = range(len(names)) if predictor is None else several(predictor)
    columns = [position(one, names, "predictor") for one in chosen]
    if not columns or (between is not None and (predictor is None or len(columns) > 1)):
        raise InputError("effect() needs a predictor. Beside between=, name one.")
    changes = {column: _changes(result, column, between) for column in columns}
    numeric = [column for column in columns if changes[column] is None]
    whole = _averager(result, uncertainty, data, **beside_data)
    held_apart = [j for j in columns if changes[j] and predictor is not None]
    each_setting = settings(result, at, held_apart)
    whole.check_offset([*columns, *each_setting[0][1]])
    labels, values = list[dict[str, str]](), []
    classes = list(map(label_text, result.classes)) if result.model.family.class_count else [""]
    for (where, held), (subset, chosen) in product(each_setting, _subsets(whole, by)):
        own = replace(whole, chosen=chosen, held=held)
        slopes = dict(zip(numeric, own.slopes(numeric), strict=True))
        for column in columns:
            found = {"slope": slopes[column]} if column in slopes else {}
            if ends := changes[column]:
                (base, first), *others = ((text, own.mean(column, k)) for text, k in ends)
                found = {f"{text} - {base}": mean - first for text, mean in others}
            for (change, each), (k, label) in product(found.items(), enumerate(classes)):
                row = {"predictor": names[column], "change": change}
                labels.append(beside(row, subset, where, {"class": label} if label else {}))
                values.append(each[k])
    if not labels:
        raise UndefinedError("A factor of one level has no effect.")
    answer = uncertainty.estimates(f"Average effects on {subject(result)}", labels, values)
    if steps := [names[j] for j in numeric if _has_steps(schema, names[j])]:
        note = f"A slope leaves out the steps in {listed(steps)}. between= counts them."
        return replace(answer, _notes=(note,))
    return answer


def _has_steps(schema: Schema, name: str) -> bool:
    factors = () if schema.expansion is None else schema.expansion.factors
    return any(
        name in value.tree.names and (isinstance(coding, Dummies) or has_steps(value))
        for value, coding in factors
    )


def beside(*parts: dict[str, str]) -> dict[str, str]:
    """One row's labels. A predictor may have the name of another heading."""
    row: dict[str, str] = {}
    for key, text in (item for part in parts for item in part.items()):
        row[unused_heading(key, row)] = text
    return row


def subject(result: Any) -> str:
    schema, name = result.model.schema, result.response or "y"
    if result.model.family.class_count:
        return f"the probabilities of {name}"
    if schema.classes:
        return f"P({name} = {schema.classes[1]})"
    return f"{name} per trial" if schema.has_trials else name


def settings(result: Any, at: Any, taken: Collection[int]) -> list[Setting]:
    """Each combination of the values in `at`. The question itself sets those that are `taken`."""
    if not isinstance(at, Mapping | None):
        raise InputError('at must be a dict of values by predictor, such as {"age": [20, 40]}.')
    schema, each = result.model.schema, []
    for name, given in (at or {}).items():
        given = [given] if np.ndim(given) == 0 else list(given)
        codes = read_values(schema, {name: given}, "at")[:, 0]
        if (column := schema.given.names.index(name)) in taken:
            raise InputError(f"at cannot set {name!r}, which the question itself varies.")
        each.append([(name, label_text(k), column, v) for k, v in zip(given, codes, strict=True)])
    if not 0 < np.prod([*map(len, each)], dtype=float) <= MAX_SUBSETS:
        raise InputError(f"at must make from 1 to {MAX_SUBSETS} combinations of values.")
    return [({k: t for k, t, *_ in one}, {j: v for *_, j, v in one}) for one in product(*each)]


def _changes(result: Any, column: int, between: Any) -> list[tuple[str, float]] | None:
    """The values to compare with the first of them, or None for a slope."""
    schema = result.model.schema
    own = Variable.of(schema, column)
    if between is not None:
        if np.ndim(between) != 1 or len(between) != 2:
            raise InputError(f"between must be two values of {own.name!r}, not {between!r:.80}.")
        codes = read_values(schema, {own.name: list(between)}, "between")[:, 0]
        return list(zip(map(label_text, between), codes.tolist(), strict=True))
    if not own.levels:
        return None
    levels = list(zip(own.levels, own.values, strict=True))
    return sorted(levels, key=lambda level: level[0] != own.baseline)


def _averager(
    result: Any, uncertainty: Uncertainty, data: Any, groups: Any, **side: Any
) -> Averager:
    model = result.model
    if data is None:
        if any(one is not None for one in side.values()):
            raise InputError("offset and exposure go with data. The training rows have their own.")
        rows = model.rows("With no data=, effect()")
        given, new, chosen = rows.as_given, rows.as_new(slice(None)), np.flatnonzero(rows.mask)
        weights = rows.frequencies if model.family.has_precisions else rows.weights
        if not flag("With no data, groups", groups):
            new = new._replace(grouped=as_unseen(new.grouped))
    else:
        given, new = read_given(model.schema, data, False, groups, trials=None, **side)
        chosen, weights = np.arange(len(given)), None
    if new.trials is not None:
        weights = new.trials * (1.0 if weights is None else weights)
        chosen = chosen[weights[chosen] > 0]
    if not len(chosen):
        raise InputError("There are no rows to average over.")
    others = NewRows(np.empty((len(given), 0)), new.offset, grouped=new.grouped)
    return Averager(
        result, uncertainty, given, others, filled(weights, 1.0, len(given)), chosen, {}
    )


def _subsets(whole: Averager, by: Any) -> list[tuple[dict[str, str], Any]]:
    """The rows of each level of a predictor."""
    if by is None:
        return [({}, whole.chosen)]
    schema = whole.result.model.schema
    own = Variable.of(schema, column := position(by, schema.given.names, "predictor"))
    values, texts = (
        np.asarray(whole.given[:, column])[whole.chosen],
        dict(zip(own.values, own.levels, strict=True)),
    )
    if len(distinct := np.unique(values).tolist()) > MAX_SUBSETS:
        raise InputError(f"by must have up to {MAX_SUBSETS} levels. For some values, use at=.")
    return [
        ({own.name: texts.get(k) or label_text(k)}, whole.chosen[values == k]) for k in distinct
    ]
