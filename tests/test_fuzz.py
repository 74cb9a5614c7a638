"""Altered files and garbled formulas give a usable result or one of our errors.

`CREDIBLY_EXAMPLES` lengthens these tests.
"""

import io
import json
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from saved_kinds import FOLDER, TABLE, readings

import credibly as cr

pytestmark = pytest.mark.filterwarnings("ignore::credibly.CrediblyWarning")
QUICK = settings(max_examples=8 * settings.default.max_examples)
FILES = st.sampled_from(sorted(FOLDER.glob("*/*.credibly")))
VALUES = [
    None,
    True,
    0,
    -1,
    7,
    10**12,
    0.5,
    "",
    "x",
    [],
    [0],
    {"type": "flat"},
    {"type": "array", "value": "0.npy"},
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "altered"


def places(value):
    """Every container in a document, with each of its keys."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@QUICK
@given(FILES, st.randoms(use_true_random=True))
def test_altered_bytes_never_change_a_number(path, source, random):
    data = bytearray(source.read_bytes())
    # The zip's own tables are at the end.
    start = random.choice([random.randrange(len(data)), len(data) - random.randrange(1, 600)])
    data[start : start + random.choice([0, 1, 1, 40])] = random.randbytes(
        random.choice([0, 1, 1, 4])
    )
    path.write_bytes(data)
    with suppress(cr.FileError):
        assert repr(readings(cr.load(path))) == repr(readings(cr.load(source)))


@QUICK
@given(FILES, st.randoms(use_true_random=True))
def test_altered_contents_with_valid_checksums(path, source, random):
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if random.random() < 0.7:
        document = json.loads(members["credibly.json"])
        every = list(places(document))
        (holder, key), (other, other_key) = random.sample(every, 2)
        holder[key] = random.choice([*VALUES, *[json.loads(json.dumps(other[other_key]))] * 5])
        members["credibly.json"] = json.dumps(document).encode()
    else:
        name = random.choice([name for name in members if name.endswith(".npy")])
        array = np.load(io.BytesIO(members[name]))
        np.save(
            buffer := io.BytesIO(),
            random.choice([array[1:], array[None], array.T, array[..., :0], array > 0]),
        )
        members[name] = buffer.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    # Nothing can tell that a number was replaced by another, so only the kind of failure is tested.
    with suppress(cr.CrediblyError), np.errstate(all="ignore"):
        assert readings(cr.load(path))[0]


WORDS = [
    *"+-*/:^()[]{},~|&<>.%'\"`=! \\",
    "**",
    "==",
    "%in%",
    " in ",
    " not ",
    "lambda",
    "1",
    "0",
    "2",
    "1e400",
    "True",
]
WORDS += [
    "y",
    "n",
    "w",
    "g",
    "day",
    "won",
    "'a'",
    "`<b>$x$`",
    "df=",
    "knots=",
    "é",
    "\0",
    "\n",
    "s0",
    "v1",
    "__class__",
]
WORDS += [
    f"{name}("
    for name in (
        "I",
        "C",
        "Q",
        "log",
        "scale",
        "poly",
        "bs",
        "offset",
        "Treatment",
        "np.power",
        "eval",
    )
]
SEEDS = [
    "w * g",
    "I(w ** 2 > 3) : n",
    "C(g, Treatment('a')) / scale(log(w))",
    "poly(n, 2) + bs(n, df=4)",
    "offset(w) + (n + w) ^ 2",
    "I(g in ['a']) + {day - 1}",
    "w + (1 + w | g) + (1 | g:won)",
    "(scale(w) || g / won)",
]

EDITS = st.lists(
    st.tuples(st.integers(0, 40), st.integers(0, 3), st.sampled_from(WORDS)), min_size=1, max_size=3
)


def edited(text, edits):
    for place, length, word in edits:
        text = text[:place] + word + text[place + length :]
    return text


@QUICK
@given(st.sampled_from(SEEDS), EDITS)
def test_garbled_formulas(terms, edits):
    formula = edited(f"y ~ {terms}", edits)
    with suppress(cr.InputError):
        fit = cr.fit(formula, TABLE)
        np.testing.assert_allclose(fit.predict(TABLE), fit.fitted)


@QUICK
@given(st.sampled_from(["w - g[T.b]", "exp(w) = I(n**2)", "~ w + C(g)"]), EDITS)
def test_garbled_contrasts_and_formulas_of_sigma(text, edits):
    text, fit = edited(text, edits), cr.fit("y ~ w + g + I(n**2)", TABLE)
    with suppress(cr.CrediblyError):
        assert fit.contrast(text).names == (text,)
        assert 0 <= fit.test(text).pvalue <= 1
    with suppress(cr.CrediblyError):
        assert np.all(
            cr.fit("y ~ w", TABLE, vary={"sigma": text}).predict_auxiliary("sigma", TABLE) > 0
        )
