"""Threads, processes and instruction sets."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import credibly as cr
from credibly.execution import Execution


def problem(gap=1.0, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_001, 9))
    X[:, 0] = X[:, 1] + gap * X[:, 0]
    return X, X.sum(axis=1) + noise * rng.normal(size=len(X))


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, check=True, capture_output=True, text=True
    )


@pytest.mark.parametrize(("gap", "noise"), [(1, 1), (1, 1e-9), (1e-8, 1)])
def test_the_same_bits_at_any_thread_count(gap, noise):
    X, y = problem(gap, noise)

    def everything(threads):
        fit, post = (
            cr.fit(X, y, cov="HC3", threads=threads),
            cr.posterior(X, y, seed=0, threads=threads),
        )
        return np.concatenate([fit.params, fit.stderr, fit.residuals, post.sd, post.draws.ravel()])

    single = everything(1)
    for threads in 2, 3, 8:
        assert_array_equal(everything(threads), single)


def fitted_params(_=None):
    return cr.fit(*problem()).params


def varied_work(index):
    X, y = problem()
    X, y = X[:9000], y[:9000]
    return [
        lambda: cr.fit(*problem(), threads=1 + index % 3).params,
        lambda: cr.fit(X, y > 0, family="binomial", cov="HC1").stderr,
        lambda: cr.posterior(X[:900, :2], y[:900] > 0, family="binomial", seed=0).mean,
        lambda: cr.fit("y ~ scale(x) * C(x > 0)", {"x": X[:, 0], "y": y}).params,
        lambda: cr.sample(lambda x: -0.5 * x @ x, [0.0], seed=0).mean,
        lambda: shared().predictive(X[:50]).interval(),
    ][index % 6]()


@cache
def shared():
    return cr.posterior(*problem())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_a_child_process_can_fit_after_its_parent(method):
    expected = [varied_work(index) for index in range(3)]
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_equal(pool.map_async(varied_work, range(3)).get(timeout=120), expected)
    assert_array_equal(varied_work(0), expected[0])


def test_many_python_threads_at_once():
    with ThreadPoolExecutor(16) as executor:
        found = list(executor.map(varied_work, range(48)))
    assert_equal(found, [varied_work(index) for index in range(6)] * 8)


@pytest.mark.parametrize("instructions", ["scalar", "avx2"])
def test_narrower_instructions_agree(tmp_path, instructions):
    problems = [problem(), problem(1e-8, 1e-9)]
    np.save(tmp_path / "data.npy", [np.column_stack(pair) for pair in problems])
    code = f"""
import numpy as np, credibly as cr
for data in np.load({str(tmp_path / "data.npy")!r}):
    print(*cr.fit(data[:, :-1], data[:, -1]).params)
"""
    found = np.loadtxt(run_python(code, CREDIBLY_SIMD=instructions).stdout.splitlines())
    assert_allclose(found, [cr.fit(*pair).params for pair in problems], rtol=1e-9)


def test_importing_and_fitting_load_no_heavy_module():
    code = """
import sys, credibly as cr
cr.fit([1, 2, 3], [1, 3, 4]).stderr, cr.posterior([1, 2, 3], [1, 3, 4]).sd
print(*sys.modules)
"""
    assert not {"scipy", "matplotlib", "narwhals", "tqdm", "pandas"} & set(
        run_python(code).stdout.split()
    )


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (None, False), (False, False)])
def test_the_progress_bar(capsys, progress, shown):
    bar = Execution(progress=progress).progress_bar()
    bar.report("reading rows", 50, 100)
    bar.close()
    assert ("reading rows:  50%" in capsys.readouterr().err) == shown


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this system has no interval timer")
@pytest.mark.parametrize(
    "endless",
    [
        lambda X, y: cr.fit(X, y, solver=cr.GradientDescent(max_epochs=10**7, tol=None)),
        lambda X, y: cr.fit(X, y, solver=cr.GradientDescent(1, max_epochs=10**7, tol=None)),
        lambda X, y: cr.posterior(X, y > 0, family="binomial", draws=10**6),
        lambda X, y: cr.posterior(X, y > 0, family="binomial", method="nuts", draws=10**6),
        lambda X, y: cr.sample(lambda x: -x @ x, np.zeros(9), draws=10**6),
    ],
    ids=["descent", "batches", "proposals", "nuts", "density"],
)
def test_ctrl_c_stops_an_endless_call_and_leaves_the_library_usable(endless):
    expected = fitted_params()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            endless(*problem())
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert_array_equal(fitted_params(), expected)


@pytest.mark.parametrize("progress", [True, False])
def test_long_loops_outside_the_core_show_the_bar_too(capsys, progress):
    X, y = problem()
    cr.fit(X, y > 0, family="binomial", progress=progress).predictive(X).cdf(0)
    shown = capsys.readouterr().err
    assert ("predicting" in shown) == progress


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("share", [1, 2])
def test_a_scheduler_s_share_of_the_cores_is_read_on_import(share):
    code = """if True:
        import glob, os, time, numpy as np, credibly as cr
        os.environ["OMP_NUM_THREADS"] = "1"  # as Dask does when it starts a cluster
        cr.fit(np.random.default_rng(0).normal(size=(100_000, 9)), np.arange(100_000))
        time.sleep(0.3)  # a thread gets its name only once it has run
        print(sum("credibly-" in open(one).read() for one in glob.glob("/proc/self/task/*/comm")))
    """
    environment = os.environ | {"OMP_NUM_THREADS": str(share)}
    threads = int(subprocess.check_output([sys.executable, "-c", code], env=environment))
    assert threads == min(share, len(os.sched_getaffinity(0)))
