"""How the first call's cost grows with a net's length."""

import resource
import time
from collections.abc import Callable

import numpy as np

from recaffe.predictor import load
from recaffe.proto import Argument, NetDef, OperatorDef


def residual_tower(operators: int) -> tuple[NetDef, NetDef]:
    init, predict = NetDef(), NetDef(external_output=[f"x{operators // 4}"])
    for i in range(operators // 4):
        for name, shape in (f"w{i}", [16, 16]), (f"b{i}", [16]):
            init.op.append(OperatorDef(type="XavierFill", output=[name], arg=[Argument(name="shape", ints=shape)]))
        predict.op.extend(
            [
                OperatorDef(type="FC", input=[f"x{i}", f"w{i}", f"b{i}"], output=["y"]),
                OperatorDef(type="Relu", input=["y"], output=["y"]),
                OperatorDef(type="Add", input=["y", f"x{i}"], output=["y"]),
                OperatorDef(type="Tanh", input=["y"], output=[f"x{i + 1}"]),
            ]
        )
    return init, predict


def seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def growth() -> None:
    x = np.ones((1, 16), np.float32)
    load(*residual_tower(8), device="cpu")(x)
    for operators in 2_500, 5_000, 10_000, 20_000:
        taken = seconds(lambda nets: load(*nets, device="cpu")(x), residual_tower(operators))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        print(f"{operators:6} operators: {taken:5.2f} s, {1e6 * taken / operators:.0f} µs each, peak {peak:.0f} MiB")


if __name__ == "__main__":
    growth()
