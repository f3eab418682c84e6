"""A confidence interval, as replies encode it."""

import msgspec


class WilsonBounds(msgspec.Struct, gc=False):
    """The 95% Wilson interval of a rate."""

    lower: float
    upper: float
