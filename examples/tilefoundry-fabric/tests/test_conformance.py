from tilefoundry.testing import Conformance, MathConformance


class TestPrograms(Conformance):
    target = "fabric:fabric.solo"
    emulate = True


class TestMath(MathConformance):
    target = "fabric:fabric.solo"
    emulate = True
