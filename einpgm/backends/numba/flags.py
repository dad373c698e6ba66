"""The processor's status flags, which tell compiled code whether any operation underflowed or overflowed."""

from numba import types

clear_flags = types.ExternalFunction("feclearexcept", types.intc(types.intc))
test_flags = types.ExternalFunction("fetestexcept", types.intc(types.intc))
