"""The conformance suite's random programs, drawn and shrunk by Hypothesis."""

import hypothesis
from hypothesis import strategies

from tilefoundry.testing._random_programs import random_example

_SEEDS = strategies.integers(0, 2**32)


@strategies.composite
def examples(draw, salt=0):
    seed, steps = draw(_SEEDS), draw(strategies.lists(_SEEDS, min_size=3, max_size=12, unique=True))
    return random_example(f"{salt} {seed}", steps)


def for_random_programs(count, seed, test):
    """Run `test` on so many different examples."""
    done, failed = set(), set()

    @hypothesis.seed(seed)
    @hypothesis.settings(max_examples=3 * count)
    @hypothesis.given(examples(seed))
    def run(example):
        if failed or (example.text not in done and len(done) < count):  # shrinking must try everything
            failed.add(example.text)
            test(example)
            failed.remove(example.text)
            done.add(example.text)

    run()
    assert len(done) == count


def sized(function, sizes):
    """Those of an example's sizes that its function has."""
    return {var: size for var, size in sizes.items() if var in function.dim_vars}
