import pytest

import tilefoundry
from tests.support import released_programs as released
from tests.support.programs import program, random_array
from tilefoundry import DimVar
from tilefoundry.dsl import tf
from tilefoundry.package import PackageError
from tilefoundry_trn.runtime import timeline_of

ABS = program(tf.abs, (DimVar("n", 1, 300), 4))


def test_a_package_of_format_version_1_opens_whole():
    released.check("trn")


def test_saving_takes_every_size(tmp_path):
    with pytest.raises(PackageError, match=r"needs its sizes\n.*dims=\{'n': 128\}"):
        tilefoundry.compile(ABS, target="trn", emulate=True).save(tmp_path / "p")
    assert not list(tmp_path.iterdir())


def test_a_profile_has_the_simulators_modelled_times():
    kernel, x = tilefoundry.compile(ABS, target="trn", emulate=True), random_array((200, 4))
    profile = kernel.profile(x)
    kernel(x)
    assert (profile.clock, profile.total_ns) == ("modelled", timeline_of(kernel).total_ns)
    assert [each.measured_ns for each in profile.steps] == [pytest.approx(profile.total_ns, rel=0.05)]
    assert "were not measured" in profile.render()
