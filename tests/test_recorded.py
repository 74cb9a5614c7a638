"""Answers stay as they were recorded."""

import json

import numpy as np
import pytest
from recorded_calls import CALLS, RECORD

EXPECTED = json.loads(RECORD.read_text())


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_its_recorded_answers(name):
    found = CALLS[name]()
    for key, (values, slack) in EXPECTED[name].items():
        close = np.isclose(found[key], values, rtol=1e-6, atol=np.add(slack, 1e-9), equal_nan=True)
        assert close.all(), (key, found[key][~close], np.array(values)[~close])
