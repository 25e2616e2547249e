"""Sessions have state of their own, and share everything else."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import noise
from nets import init_net, net, operator

import recaffe
from recaffe.predictor import InputError, Predictor, load, make_predictor_config, tools

IDS = np.array([0, 1])


@pytest.fixture
def recurrent():
    step = net(operator("FC", ["h", "w", "b"], "fc"), operator("Add", ["fc", "x"], "sum"), operator("Tanh", "sum", "h"))
    return init_net(w=noise(200, 200) / 14, b=noise(200), h=np.zeros((3, 200), "f4")), step


@pytest.fixture
def growing():
    step = net(operator("Concat", ["seen", "x"], ["all", "sizes"], axis=0), operator("Copy", "all", "seen"))
    return load(init_net(seen=np.zeros(0, "f4")), step, outputs=["seen"])


def test_a_session_starts_afresh_and_goes_its_own_way(accumulator):
    predictor = recaffe.load(*accumulator)
    predictor(IDS)
    first, second = predictor.session(), predictor.session()
    assert [each(IDS)[0][0] for each in (first, first, second, predictor, first)] == [1, 2, 1, 2, 3]
    first.reset()
    assert [each({"ids": IDS})["y"][0] for each in (first, second, predictor)] == [1, 2, 3]
    assert (first.input_names, first.output_names) == (["ids"], ["y"])
    assert first.submit(IDS).result()[0][0] == 2


def test_an_assignment_to_the_state_reaches_every_session(accumulator):
    predictor = load(*accumulator)
    sessions = [predictor, predictor.session()]
    for session in sessions * 3:
        session(IDS)
    predictor.config.workspace["total"] = np.full(2, 50, "f4")
    assert [session(IDS)[0][0] for session in sessions * 2] == [51, 51, 52, 52]


def test_threads_with_a_session_each_get_the_answers_that_they_get_alone(recurrent):
    predictor, start = load(*recurrent, outputs=["h"], threads=2), threading.Barrier(8)
    conversations = [[noise(3, 200) for _ in range(40)] for _ in range(8)]

    def talk(xs, wait=start.wait):
        session = predictor.session()
        wait()
        return [session(x)[0] for x in xs]

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(talk, conversations))
    np.testing.assert_array_equal(together, [talk(xs, lambda: None) for xs in conversations])


def test_a_paused_session_holds_up_no_other(accumulator):
    predictor = load(*accumulator)
    with predictor.start(IDS) as paused:
        paused.advance()
        assert predictor.session()(IDS)[0][0] == pickle.loads(pickle.dumps(predictor))(IDS)[0][0] == 1
        assert paused.result()[0][0] == 1


def test_a_failed_call_leaves_the_buffers_as_they_were(accumulator):
    session = load(*accumulator).session()
    for total in range(1, 6):
        assert session(IDS)[0][0] == total
        with pytest.raises(InputError, match="index 5"):
            session(np.array([0, 5]))


def test_outputs_and_copies_outlast_the_buffers(growing):
    results = [growing(np.float32([n]))[0] for n in range(30)]
    twins = [copy.copy(growing), pickle.loads(pickle.dumps(growing))]
    results += [growing(np.float32([n]))[0] for n in range(30, 40)]
    assert [y.tolist() for y in results] == [list(range(n + 1)) for n in range(40)]
    assert [twin(np.float32([-1]))[0].tolist() for twin in twins] == [[*range(30), -1]] * 2


def test_a_session_pickles_with_its_state(accumulator):
    session = load(*accumulator).session()
    session(IDS)
    assert pickle.loads(pickle.dumps(session))(IDS)[0][0] == session(IDS)[0][0] == 2


def test_predictors_and_sessions_of_a_config_share_their_plans(recurrent):
    config, x = make_predictor_config(*recurrent, outputs=["h"]), noise(3, 200)
    first, second = Predictor(config), Predictor(config)
    plan = first.plan(x)
    assert second.plan(x) is first.session().plan(x) is plan
    second.close()
    assert first.plan(x) is plan
    first.close()
    assert first.plan(x) is not plan


def test_compare_starts_from_the_predictors_state(accumulator):
    predictor = load(*accumulator)
    predictor(IDS)
    assert tools.compare(predictor, IDS).first is None
    assert predictor(IDS)[0][0] == 2
