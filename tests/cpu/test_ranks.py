"""Partition plans on real MPI ranks, all on this machine. The assertions are in rank_programs.py."""

import pytest

from tests.support.programs import on_ranks


def job(count, *arguments):
    return on_ranks(count, "-m", "tests.cpu.rank_programs", *arguments)


@pytest.mark.parametrize(
    "count, arguments",
    [(2, "results 1"), (3, "results 1"), (4, "results 1"), (4, "results 2"), (3, "calls"), (3, "caught_errors")],
)
def test_every_rank_gets_what_one_process_would(count, arguments):
    done = job(count, *arguments.split())
    assert (done.returncode, done.stdout) == (0, "every rank is done\n"), done.stderr


def test_ranks_run_a_package_and_time_its_exchanges(tmp_path):
    done = job(2, "packaged", tmp_path / "block.tfpkg")
    assert (done.returncode, done.stdout) == (0, "every rank is done\n"), done.stderr


@pytest.mark.parametrize(
    "arguments, message",
    [
        (("fails", "before compiling"), "RuntimeError: the disk is full"),
        (("fails", "between calls"), "RuntimeError: the disk is full"),
        (("fails", "in a call"), "table has shape (3, 8)"),
        (("fails", "by exiting"), "rank 1 has ended without this call"),
        (("wrong_count",), "the plan is for 3 ranks (rank 3), and this job has 2"),
        (("other_program",), "is for another function"),
    ],
)
def test_a_rank_that_fails_ends_the_job_with_its_error(arguments, message):
    done = job(2, *arguments)
    assert done.returncode and message in done.stderr and "done" not in done.stdout
