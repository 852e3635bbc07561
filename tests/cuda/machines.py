"""The chips that the tests run on or emulate, and what is planned for them."""

import re

import attrs

import tilefoundry
from tilefoundry.target import CudaTarget

DEVICES = {"sm_80": "nvidia.a100_sxm", "sm_90": "nvidia.h100_sxm", "sm_100": "nvidia.b200_sxm"}


def architectures(config, differ):
    """Those to test. Where their kernels do not `differ`, one stands for all, unless --every-gpu is given."""
    if config.getoption("--gpu"):
        runnable = [name for name, device in DEVICES.items() if not CudaTarget(device).why_not_runnable()]
        return runnable if differ else runnable[-1:]  # the older ones through their PTX
    if config.getoption("--every-gpu"):
        return list(DEVICES)
    return ["sm_80", "sm_90"] if differ else ["sm_90"]


def with_sms(target, count):
    """The same SMs, and so many of them: the plans that large shapes get on the whole chip, small ones get here."""
    device, share = target.device, count / target.device["sms"]
    rates = {
        path: attrs.evolve(fact, value=fact.value * share) for path, fact in device.facts.items() if "/s" in fact.unit
    }
    facts = {**device.facts, **rates, "sms": attrs.evolve(device.facts["sms"], value=count)}
    return CudaTarget(attrs.evolve(device, id=f"{device.id}.{count}", facts=facts))


def families(function, target):
    """The names of the kernel families in its plans."""
    return set(re.findall(r"plan[^:]*: (\w+)", tilefoundry.lower(function, target=target).regions))
