import pickle
from datetime import date

import numpy as np
import pytest

import credibly as cr


def test_it_is_a_read_only_mapping_of_copies():
    values = np.array([1.5, np.nan])
    table = cr.Table({"name": ["a", "b"], "value": values})
    values[0] = 0
    assert (list(table), len(table), table.n_rows) == (["name", "value"], 2, 2)
    assert table["value"][0] == 1.5
    for one in table, pickle.loads(pickle.dumps(table)):
        assert one == table
        with pytest.raises(ValueError, match="read-only"):
            one["value"][0] = 0
    assert table != cr.Table({"name": ["a", "b"], "value": values})
    with pytest.raises(TypeError):
        table["other"] = values


@pytest.mark.parametrize("columns", [{"a": [1], "b": [1, 2]}, {"a": 1}, {"a": [[1, 2]]}])
def test_columns_are_vectors_of_one_length(columns):
    with pytest.raises(cr.InputError, match="vectors of one length"):
        cr.Table(columns)


def test_frames_get_their_own_types():
    labels, days = np.array(["a", "b"], object), [date(2024, 1, 1), date(2024, 1, 2)]
    table = cr.Table({"label": labels, "day": days, "count": [1, 2], "value": [0.5, np.nan]})
    assert list(map(str, table.to_polars().dtypes)) == ["String", "Date", "Int64", "Float64"]
    frame = table.to_pandas()
    frame.loc[0, "value"] = 7.0
    assert (list(frame), table["value"][0]) == (list(table), 0.5)


def test_a_long_table_prints_its_ends():
    lines = repr(cr.Table({"year": np.arange(1000.0, 3000), "half": np.arange(2000) / 2}))
    lines = [line.split() for line in lines.splitlines()]
    assert lines[:3] == [["year", "half"], ["1000", "0"], ["1001", "0.5000"]]
    assert lines[11] == ["...", "..."]
    assert lines[21:] == [["2999", "999.5"], [], ["2,000", "rows"]]
    assert (repr(cr.Table({})), repr(cr.Table({"a": []}))) == ("", "a")


def test_text_stays_text():
    table = cr.Table({"<i>": ["<script>", "two\nlines"]})
    assert "<script>" not in table._repr_html_()
    assert "<i>" not in table._repr_html_()
    assert repr(table).splitlines() == ["<i>", "<script>", r"two\nlines"]
