"""Code that has run on traced sizes holds for every call that passes its guards."""

import operator
import random

import pytest

from recaffe.ops.ir.size_program import Number, holds
from recaffe.ops.ir.tracing import LARGEST, Trace, is_roughly_above, least, most, pick, surely, word

OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, operator.lt, operator.le, operator.eq, operator.ne, least, most),
    lambda a, b: a // b if b else a,
    lambda a, b: a % b if b != 0 else -a,
    lambda a, b: abs(a) + b,
    lambda a, b: pick(a < b, a * 2, b - 1),
    lambda a, b: pick(a == b, b, 3),
    lambda a, b: a + 1 if a == b else b,
    lambda a, b: a if a > b else b + 2,
    lambda a, b: a if a >= b else 0,
    lambda a, b: b if 1 - a else a,
    lambda a, b: a * b if surely(a >= 0) else b * a,
    lambda a, b: int(a) + b if a % 5 == 0 else b,
]
BOUNDS = (1, 2**48), (0, 9), (-LARGEST, LARGEST)


def computed(formula, symbols):
    values = [*symbols, -3, 0, 1, 2, 4, 6]
    for operation, a, b in formula:
        values.append(operation(values[a], values[b]) + 0)
    return values


def compiled(trace, results):
    """From symbols to the results, or to None if a guard fails."""
    words = [word(y) for y in results]
    program = trace.program()

    def run(symbols):
        numbers = program.numbers.tolist()
        for at, symbol in zip(program.symbols, symbols, strict=True):
            numbers[at] = symbol
        if not holds(program.code.tolist(), len(program.code), numbers):
            return None
        return [numbers[x.at] if isinstance(x, Number) else x for x in words]

    return run


def traced(function, *hints):
    trace = Trace()
    run = compiled(trace, [function(*(trace.symbol(hint, 1, 2**48) for hint in hints))])
    return lambda *symbols: (results := run(symbols)) and results[0]


@pytest.mark.parametrize("seed", range(4))
def test_random_formulas_agree_with_plain_ints_wherever_their_guards_hold(seed):
    draw, admitted = random.Random(seed), 0

    def symbols():
        n = draw.choice([6] * 9 + [2**40])
        return [draw.randint(1, n), draw.randint(0, 9), draw.randint(-n, n)]

    def operand(count):
        return draw.choice([draw.randrange(3), draw.randrange(count), count - 1])

    for _ in range(300):
        formula = [(draw.choice(OPERATIONS), operand(9 + at), operand(9 + at)) for at in range(draw.randint(1, 12))]
        trace, hints = Trace(), symbols()
        values = computed(formula, [trace.symbol(hint, *bounds) for hint, bounds in zip(hints, BOUNDS, strict=True)])
        run = compiled(trace, values[-2:])  # the others count only through their guards
        assert run(hints) == computed(formula, hints)[-2:]
        for other in (symbols() for _ in range(30)):
            if (results := run(other)) is not None:
                wanted = computed(formula, other)
                assert results == wanted[-2:]
                assert list(map(trace.evaluated(other), values)) == wanted
                admitted += 1
    assert admitted > 2000


def test_arithmetic_and_choices_leave_no_guard():
    run = traced(lambda n: pick(n > 8, least(n, 20), most(n, 3)) + n // 4 + n % 4, 5)
    assert [run(n) for n in (1, 5, 9, 100)] == [4, 7, 12, 45]


def test_a_branch_guards_only_its_side():
    run = traced(lambda n: n * 2 if n > 8 else n, 10)
    assert [run(n) for n in (8, 9, 1000)] == [None, 18, 2000]


def test_sizes_that_were_equal_must_stay_so():
    run = traced(lambda m, n: n if m == n else 0, 4, 4)
    assert [run(7, 7), run(4, 7), run(7, 4)] == [7, None, None]


@pytest.mark.parametrize("use", [int, float, hash, range, lambda n: n / 2, lambda n: n * 0.5])
def test_a_use_that_needs_a_real_number_pins(use):
    run = traced(lambda n: (use(n), n)[1], 5)
    assert [run(n) for n in (4, 5, 6)] == [None, 5, None]


def test_a_product_that_would_wrap_round_fails_a_guard():
    run = traced(lambda m, n: m * n, 2, 3)
    assert [run(2**30, 2**30), run(2**32, 2**32)] == [2**60, None]


def test_a_choice_for_speed_is_made_again_only_far_on_the_other_side():
    run = traced(lambda n: int(is_roughly_above(n, 64)), 100)
    assert [run(n) for n in (8, 9, 10**6)] == [None, 1, 1]
