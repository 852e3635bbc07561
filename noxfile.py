"""Chores. The test matrix is in tox.ini."""

import nox

CORE, CPU, CUDA, TRN = DISTRIBUTIONS = tuple(f"./tilefoundry-{name}" for name in ("core", "cpu", "cuda", "trn"))
TEST_TOOLS = ("hypothesis", "pytest", "pytest-xdist")

nox.options.sessions = []
nox.options.reuse_venv = "yes"


@nox.session
def bench(session: nox.Session) -> None:
    """Time everything beside its peers, on two threads. `nox -s bench -- matmul` runs one suite."""
    session.install(*DISTRIBUTIONS, "-r", "benchmarks/requirements.txt")
    if not session.posargs or "llama" in session.posargs:  # a generic build is several times slower, and no fair peer
        native = {"CMAKE_ARGS": "-DGGML_NATIVE=ON"}
        session.install("gguf", "llama-cpp-python", "--no-binary", "llama-cpp-python", "--no-cache-dir", env=native)
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session
def bench_mapping(session: nox.Session) -> None:
    """Solve the public sharding problems in a folder: `nox -s bench_mapping -- FOLDER`."""
    session.install(CORE)
    session.run("python", "-m", "benchmarks.mapping", *session.posargs)


@nox.session
def foreign(session: nox.Session) -> None:
    """Run the kernel tests on the ISAs that this machine lacks. tests/cpu/foreign.py says what must be installed."""
    session.install(CORE, CPU, *TEST_TOOLS)
    tests = ("tests/cpu/test_kernels.py", "tests/cpu/test_families.py", "tests/cpu/test_math.py")
    session.run("pytest", *tests, "--foreign", "--numprocesses", "auto", *session.posargs)


@nox.session
def scaffold(session: nox.Session) -> None:
    """Run all of conformance on what `new-backend` writes, before and after the tutorial's steps."""
    session.install(CORE, *TEST_TOOLS)
    session.run("pytest", "tests/core/test_new_backend.py", "--whole-scaffold", *session.posargs)


@nox.session
def fuzz(session: nox.Session) -> None:
    """Compare 5,000 random programs with the evaluator, a tenth of them under AddressSanitizer."""
    session.install(CORE, CPU, *TEST_TOOLS)
    session.run("python", "-m", "tests.cpu.fuzz", *session.posargs)


@nox.session
def bench_cuda(session: nox.Session) -> None:
    """Compare the CUDA kernels with Triton's, as far as that can be done with no GPU."""
    session.install(CORE, CUDA, "-r", "tests/triton/requirements.txt")
    session.run("python", "-m", "benchmarks.cuda", "offline")


@nox.session
def fuzz_cuda(session: nox.Session) -> None:
    """Emulate every CUDA test on every architecture, with 500 random programs on each."""
    session.install(*DISTRIBUTIONS, *TEST_TOOLS, "torch==2.13.0")
    options = ("--every-gpu", "--programs", "500", "--numprocesses", "auto", *session.posargs)
    session.run("pytest", "tests/cuda", "tests/integration/test_ops.py", *options)


@nox.session
def gpu(session: nox.Session) -> None:
    """Run the CUDA tests on this machine's GPU, and time the kernels beside cuBLAS, SDPA and Triton.

    With `--no-venv` it installs nothing, and uses the torch, Triton and CuPy that are there.
    """
    if session.venv_backend != "none":
        session.install(CORE, CUDA, *TEST_TOOLS, "torch>=2.11", "cupy-cuda13x")
    tests = [f"tests/cuda/test_{name}.py" for name in ("suite", "families", "handwritten", "math")]
    tests += ["tests/cuda/runtime/test_on_gpu.py", "tests/integration/test_ops.py"]
    options = ("--gpu", "--numprocesses", "auto", "--maxprocesses", "12", *session.posargs)
    session.run("pytest", *tests, *options)
    session.run("python", "-m", "benchmarks.cuda", "timing")


@nox.session
def bench_trn(session: nox.Session) -> None:
    """Report the Trainium kernels' modelled share of the tensor engine's peak, or of the DMA engines'."""
    session.install(CORE, TRN)
    session.run("python", "-m", "benchmarks.trainium", *session.posargs)


@nox.session
def fuzz_trn(session: nox.Session) -> None:
    """Simulate every Trainium test on both chips, with 500 random programs on each."""
    session.install(CORE, TRN, *TEST_TOOLS)
    session.run("pytest", "tests/trn", "--every-chip", "--programs", "500", "--numprocesses", "auto", *session.posargs)


@nox.session
def library(session: nox.Session) -> None:
    """Compare every op of `tf` and of the library with its reference, in every dtype on every backend."""
    session.install(*DISTRIBUTIONS, *TEST_TOOLS, "torch==2.13.0")
    tests = [f"tests/integration/test_{name}.py" for name in ("ops", "library", "library_torch")]
    session.run("pytest", *tests, "--every-op", "--numprocesses", "auto", *session.posargs)


@nox.session
def converters(session: nox.Session) -> None:
    """Compile eight of torch's samples of each op that the frontend converts, where the tests only evaluate three."""
    session.install(*DISTRIBUTIONS, *TEST_TOOLS, "expecttest", "torch==2.13.0")
    options = ("--programs", "8", "--numprocesses", "auto", *session.posargs)
    session.run("pytest", "tests/integration/test_torch_converters.py", *options)


@nox.session
def docs(session: nox.Session) -> None:
    """Write the generated tables again: the ops, which of them run on Trainium, and the library's ops."""
    session.install(CORE, CUDA, TRN, *TEST_TOOLS, "torch==2.13.0")
    pages = {"ops": ("tilefoundry.dsl", "table"), "trainium-support": ("tests.integration.trainium_support",)}
    pages["library-ops"] = ("tests.integration.library_support",)
    for name, command in pages.items():
        with open(f"docs/{name}.md", "w", encoding="utf-8") as page:
            session.run("python", "-m", *command, stdout=page, stderr=None)


@nox.session
def interface(session: nox.Session) -> None:
    """Record the public interface as it is now, in tests/interface/recorded/."""
    if session.venv_backend != "none":
        session.install(*DISTRIBUTIONS, *TEST_TOOLS, "torch==2.13.0")
    session.run("pytest", "tests/interface", "--refresh-interface")


@nox.session
def wheels(session: nox.Session) -> None:
    """Build each sdist, and a wheel from it, into dist/ or the folder given: `nox -s wheels -- FOLDER`."""
    if session.venv_backend != "none":
        session.install("uv")
    folder = session.posargs[0] if session.posargs else "dist"
    for distribution in DISTRIBUTIONS:
        session.run("uv", "build", "--quiet", "--no-create-gitignore", "--out-dir", folder, distribution)
