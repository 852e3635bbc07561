"""Chips with few SMs, and what is planned for them."""

import re

import attrs

import tilefoundry
from tilefoundry.target import CudaTarget


def with_sms(target, count):
    """The same SMs, and so many of them: the plans that large shapes get on the whole chip, small ones get here."""
    device, share = target.device, count / target.device["sms"]
    rates = {path: attrs.evolve(fact, value=fact.value * share) for path, fact in device.facts.items() if "/s" in fact.unit}
    facts = {**device.facts, **rates, "sms": attrs.evolve(device.facts["sms"], value=count)}
    return CudaTarget(attrs.evolve(device, id=f"{device.id}.{count}", facts=facts))


def families(function, target):
    return set(re.findall(r"plan[^:]*: (\w+)", tilefoundry.lower(function, target=target).regions))
