"""Memory: no growth over many fits, and quick refusals under a cap."""

import subprocess
import sys
import zipfile

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")

START = """
import gc, re, resource, sys
import numpy as np, credibly as cr

def used(field):
    with open("/proc/self/status") as status:
        return int(re.search(field + r":\\s*(\\d+)", status.read())[1]) * 1024

rng = np.random.default_rng(0)
X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
"""
MANY_FITS = """
def fits(count):
    for k in range(count):
        cr.fit(X, y).interval()
        if k % 5 == 0:
            cr.fit(X, y > 0, family="binomial", cov="HC1").predict(X)
        if k % 50 == 0:
            cr.posterior(X, y).summary()
            cr.posterior(X, y > 0, family="binomial", seed=k).mean
            cr.fit("y ~ scale(x)", {"x": X[:, 0], "y": y})
    gc.collect()
    return used("VmRSS"), len(gc.get_objects())

print(*np.diff([fits(1000), fits(10_000)], axis=0)[0])
"""
CAPPED = """
cr.posterior(X, y > 0, family="binomial"), cr.fit("y ~ bs(x, 4)", {"x": X[:, 0], "y": y}), cr.load
resource.setrlimit(resource.RLIMIT_AS, (used("VmSize") + (300 << 20),) * 2)
many = np.arange(300_000)
for request in sys.argv[1:]:
    try:
        eval(request)
        print("no refusal")
    except cr.CrediblyError as error:
        print(error)
print(cr.fit(X, y).n_rows)
"""


def run(code, *arguments):
    command = [sys.executable, "-c", START + code, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=300).stdout


def test_ten_thousand_fits_do_not_grow():
    """A leak of 300 bytes a fit would show."""
    resident, objects = map(int, run(MANY_FITS).split())
    assert resident < 3e6
    assert objects < 200


def test_requests_beyond_a_limit_or_a_cap_are_refused(tmp_path):
    with (
        zipfile.ZipFile(
            bomb := tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as file,
        file.open("credibly.json", "w") as member,
    ):
        for _ in range(500):
            member.write(b" " * 2**20)
    requests = {
        # Levels need no matrix of rows by columns.
        "cr.fit('y ~ C(g)', {'y': many, 'g': many % 900})": "no refusal",
        # Nor do few rows need one of columns by columns.
        "cr.posterior(rng.normal(size=(9, 4000)), y[:9])": "no refusal",
        # These are beyond the limits.
        "cr.fit(np.broadcast_to(1.0, (10**6, 10**6)), many)": "limit is 5,000",
        "cr.posterior(X, y, draws=10**12)": "limit is 268,435,456",
        "cr.sample(lambda x: -x @ x, [0.0], draws=10**12)": "limit is 268,435,456",
        "cr.Normal(0, 1).sample(10**12)": "limit is 268,435,456",
        "cr.GaussianBasis(10**9)": "limit is 5,000",
        "cr.fit(many, many, basis=cr.Spline(4000))": "limit is 536,870,912",
        "cr.fit('y ~ C(g)', {'y': many, 'g': many})": "limit is 2,000",
        f"cr.load({str(bomb)!r})": "never compresses",
        "cr.GaussianMixture(2).posterior(X, draws=10**12)": "limit is 268,435,456",
        "cr.HiddenMarkov(2).fit(y).simulate(10**12)": "limit is 268,435,456",
        "cr.posterior(X, y, groups=many[:60] % 6, draws=10**12)": "limit is 268,435,456",
        "cr.fit(many, many % 3000, family='categorical')": "128 classes, the limit",
        # These are within the limits, but not within the cap.
        "cr.posterior(np.eye(9, 4000), y[:9], family='student_t')": "4,000 columns would need",
        "cr.posterior(X, y > 0, family='binomial', draws=10**6)": "The draws would need",
        "cr.fit(many, many, basis=cr.GaussianBasis(900))": "900 columns would need",
        "cr.GaussianMixture(2).posterior(X, draws=10**6)": "would need",
        "cr.GaussianMixture(2).fit(X).simulate(5 * 10**7)": "would need",
        "cr.GaussianMixture(9).fit(rng.normal(size=(3000, 1500)))": "would need",
        "cr.FactorAnalysis(2).fit(rng.normal(size=(300, 4000)))": "would need",
        "cr.posterior(X, y, groups=many[:60] % 6, draws=10**6)": "would need",
        "cr.fit(rng.normal(size=(2000, 900)), many[:2000] % 6, family='categorical')": "would need",
    }
    *answers, still_works = run(CAPPED, *requests).splitlines()
    for answer, expected in zip(answers, requests.values(), strict=True):
        assert expected in answer
    assert still_works == "60"
