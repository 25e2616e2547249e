"""A Slice moves up as far as the rows that it drops are needed nowhere else."""


def last_row(net, x, axis=1):
    return net.Slice(x, net.ints(-1), net.ints(2**63 - 1), axes=(axis,), steps=(1,))


def test_it_passes_a_gated_block(net):
    x = net.input(2, 5, 4)
    normed = net.LayerNorm(x, epsilon=0.1)
    gated = net.Mul(net.Dense(normed, net.weights(6, 4)), net.Dense(normed, net.weights(6, 4)))
    y = last_row(net, net.Add(net.Dense(gated, net.weights(4, 6)), x))
    assert net.optimized(y, only="slice_early") == "Slice LayerNorm Dense Dense Mul Dense Add"


def test_it_stops_at_a_value_that_is_needed_whole(net):
    hidden = net.Dense(net.input(2, 5, 4), net.weights(6, 4))
    y = last_row(net, net.Dense(hidden, net.weights(3, 6)))
    assert net.optimized(y, hidden, only="slice_early") == "Dense Slice Dense"


def test_features_and_rows_that_may_broadcast_stay(net):
    layers = [net.Dense(net.input(2, 5, 4), net.weights(6, 4)) for _ in range(2)]
    outputs = last_row(net, layers[0], axis=2), last_row(net, net.Add(layers[1], net.input(2, 1, 6)))
    assert (
        net.optimized(*outputs, last_row(net, net.weights(2, 3)), only="slice_early")
        == "Dense Dense Slice Add Slice Slice"
    )


def test_rows_that_are_the_weights_too_stay(net):
    x = net.Relu(net.input(5, 4))
    assert net.optimized(last_row(net, net.Dense(x, x), axis=0), only="slice_early") == "Relu Dense Slice"
