"""The timeline's placement of kernels on units, against trying every order."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from tilefoundry.analysis.placement import Job, place

UNITS = 3
# A job's duration, its units, and the jobs that it may wait for.
JOBS = st.tuples(st.integers(1, 5), st.integers(1, UNITS), st.sets(st.integers(0, 4), max_size=2))


def units_in_use(jobs, starts, time):
    return sum(jobs[number].units for number, start in starts.items() if start <= time < start + jobs[number].duration)


def makespan_in_order(jobs, order):
    """Each job starts as early as those before it allow."""
    starts, ends = {}, {}
    for number in order:
        job = jobs[number]
        start = max((ends[each] for each in job.after), default=0)
        while any(job.units + units_in_use(jobs, starts, start + step) > UNITS for step in range(job.duration)):
            start += 1
        starts[number], ends[number] = start, start + job.duration
    return max(ends.values())


def valid_orders(jobs):
    for order in itertools.permutations(range(len(jobs))):
        if all(order.index(each) < order.index(number) for number in order for each in jobs[number].after):
            yield order


@settings(max_examples=40)
@given(st.lists(JOBS, min_size=1, max_size=5))
def test_the_placement_is_the_best_there_is(drawn):
    jobs = [Job(time, units, tuple(each for each in after if each < n)) for n, (time, units, after) in enumerate(drawn)]
    starts, is_optimal = place(jobs, UNITS)
    ends = [start + job.duration for start, job in zip(starts, jobs, strict=True)]
    assert is_optimal and max(ends) == min(makespan_in_order(jobs, order) for order in valid_orders(jobs))
    for job, start in zip(jobs, starts, strict=True):
        assert all(ends[each] <= start for each in job.after)
        assert units_in_use(jobs, dict(enumerate(starts)), start) <= UNITS
