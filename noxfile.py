"""Chores. The test matrix is in tox.ini."""

import nox

DISTRIBUTIONS = ("./tilefoundry-core", "./tilefoundry-cpu")
TEST_TOOLS = ("hypothesis", "pytest", "pytest-xdist")

nox.options.sessions = []
nox.options.reuse_venv = "yes"


@nox.session
def bench(session: nox.Session) -> None:
    """Time everything beside its peers, on two threads. `nox -s bench -- matmul` runs one suite."""
    session.install(*DISTRIBUTIONS, "-r", "benchmarks/requirements.txt")
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session
def foreign(session: nox.Session) -> None:
    """Run the kernel tests on the ISAs that this machine lacks. tests/cpu/foreign.py says what must be installed."""
    session.install(*DISTRIBUTIONS, *TEST_TOOLS)
    tests = ("tests/cpu/test_kernels.py", "tests/cpu/test_math.py")
    session.run("pytest", *tests, "--foreign", "--numprocesses", "auto", *session.posargs)


@nox.session
def fuzz(session: nox.Session) -> None:
    """Compare 5,000 random programs with the evaluator, a tenth of them under AddressSanitizer."""
    session.install(*DISTRIBUTIONS, *TEST_TOOLS)
    session.run("python", "-m", "tests.cpu.fuzz", *session.posargs)


@nox.session
def docs(session: nox.Session) -> None:
    """Write the table of ops again."""
    session.install(DISTRIBUTIONS[0])
    with open("docs/ops.md", "w", encoding="utf-8") as page:
        session.run("python", "-m", "tilefoundry.dsl", "table", stdout=page, stderr=None)


@nox.session
def wheels(session: nox.Session) -> None:
    """Build each distribution's wheel into dist/."""
    session.run("python", "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", *DISTRIBUTIONS)
