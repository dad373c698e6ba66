"""Machine code for one short tape, which keeps values in registers where the kernel goes through its slots.

The kernel's own Python runs once over the tape, with operations that emit their instructions.
"""

import weakref
from types import FunctionType, SimpleNamespace
from typing import Any

from llvmlite import binding, ir

from einpgm.engines.tape import kernel
from einpgm.engines.tape.instructions import LINE, UNROLLED, Plain
from einpgm.engines.tape.schedule import Tape

_MATRIX = SimpleNamespace(shape=(0, 1))  # with which the kernel's index into a matrix is the entry's number


class Unrolled:
    """The code at `address` lasts as long as this does."""

    def __init__(self, tape: Tape) -> None:
        target = binding.Target.from_triple(binding.get_process_triple())
        host = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
        # Not the small code model: the code and its constants may land gigabytes apart.
        machine = target.create_target_machine(*host, opt=1, jit=True)
        context = binding.create_context()  # the shared one would keep every coefficient for ever
        engine = binding.create_mcjit_compiler(binding.parse_assembly(str(_module(tape)), context), machine)
        # The garbage collector might otherwise free the context first.
        weakref.finalize(self, lambda: (engine.close(), context.close())).atexit = False
        engine.finalize_object()
        self.address = engine.get_function_address("block")


def _module(tape: Tape) -> ir.Module:
    function = ir.Function(ir.Module(), UNROLLED, "block")
    function.attributes.alignstack = 8 * LINE  # or else each spilled value straddles two cache lines
    tracer = _Tracer(function, tape)
    scope: dict[str, Any] = vars(kernel) | {"v": tracer}
    for name, own in vars(kernel).items():
        if isinstance(own, FunctionType) and own.__globals__ is vars(kernel):
            scope[name] = FunctionType(own.__code__, scope, name, own.__defaults__)
    scope["block"](None, tape, {0: tracer.one}, None, (_MATRIX, _MATRIX, 0, 0), False)
    tracer.b.ret_void()
    return function.module


class _Opaque(Plain):
    """Its one is read at run time, since a product that the compiler worked out would raise no flag."""

    one: Any

    def constant(self, value: float) -> Any:
        return self.one if value == 1 and isinstance(value, float) else super().constant(value)


class _Tracer:
    """The operations of `lanes`, where `slots` is a dict of values and every index and coefficient is known."""

    def __init__(self, function: ir.Function, tape: Tape) -> None:
        self.emit = _Opaque(ir.IRBuilder(function.append_basic_block()), LINE)
        self.inputs, self.out, self.c = function.args[:3], function.args[3:6], function.args[6]
        self.places = {c: t for t, c in enumerate(tape.c.tolist())}
        self.emit.one = self.literal(None, 1)  # every tape has one

    def __getattr__(self, name: str) -> Any:
        return getattr(self.emit, name)

    def load(self, _: None, slots: dict[int, Any], slot: int) -> Any:
        return slots[slot]

    def store(self, slots: dict[int, Any], slot: int, x: Any) -> None:
        slots[slot] = x

    def literal(self, _: None, c: float) -> Any:
        """From the tape, which takes shorter instructions than a constant does."""
        if c not in self.places:  # the position of a state
            return self.constant(float(c))
        return self.splat(self.b.load(self.b.gep(self.c, [ir.IntType(64)(self.places[c])])))

    def scale(self, x: Any, c: float) -> Any:
        return x if c == 1 else self.times(x, self.literal(None, c))

    def allows(self, code: Any, state: float) -> Any:
        return self.emit.allows(code, ir.DoubleType()(float(state)))

    def lookup(self, _: Any, start: int, position: Any) -> Any:
        return self.emit.lookup(self.c, ir.IntType(64)(int(start)), position)

    def read(self, _: None, __: Any, entry: int) -> Any:
        return self.b.load(self._address(self.inputs, entry), align=8)

    def write(self, _: Any, entry: int, x: Any, __: bool) -> None:
        self.stream(self._address(self.out, entry), x)

    def _address(self, matrix: Any, entry: int) -> Any:
        array, stride, column = matrix
        return self.at(self.b.gep(array, [column]), self.b.mul(stride, stride.type(int(entry))))
