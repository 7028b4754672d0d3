import itertools
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace

import pytest
from tuning import simulation, toy

import acl
import mlgo
from acl import tuning
from acl.tuning import Goal, Problem, _remote

PROBLEMS = [Problem(24, 20, 64), Problem(8, 40, 32)]


class Farm(Executor):
    """Tasks land in turn on the boards, of which each has one fast config. None is a machine that is lost."""

    def __init__(self, favourites, boards):
        self._favourites, self._boards = favourites, itertools.cycle(boards)

    def submit(self, function, options, heats, seconds):
        future, board = Future(), next(self._boards)
        if board is None:
            future.set_exception(ConnectionError("the machine is gone"))
            return future
        measurements = []
        for heat in heats.get(board.key, ()):
            times = {name: 1e-3 if name == self._favourites[board] else 2e-3 for name in heat.configs}
            measurements += simulation.heat(heat.problem, times, board)
        future.set_result(_remote.Report(board, measurements, 0.1, 0.1))
        return future


def test_kinds_of_device_are_kept_apart_and_a_lost_task_is_tried_again(toys):
    one, other = (tuning.Board(replace(simulation.DEVICE, name=name)) for name in ("one", "other"))
    favourites = {one: "faulty [behaviour=1, copy=0]", other: "faulty [behaviour=2, copy=0]"}
    with pytest.warns(acl.AclWarning, match="the machine is gone"):
        results = tuning.tune(
            PROBLEMS, 600, goal=Goal(families=["faulty"]), executor=Farm(favourites, [one, other, None, one])
        )
    assert {each.board: {o.after.config for o in each.outcomes} for each in results} == {
        board: {config} for board, config in favourites.items()
    }


def test_an_executor_that_always_fails_gives_its_error():
    with pytest.warns(acl.AclWarning), pytest.raises(ConnectionError):
        tuning.tune(PROBLEMS, 600, executor=Farm({}, [None]))


def test_the_shortest_budget_still_gives_trees():
    (result,) = tuning.tune(PROBLEMS, 1e-9, executor=Farm({}, [simulation.BOARD]))
    assert [each.after.seconds for each in result.outcomes] == [None, None]
    assert result.heuristics.query("gemm-config", "gpu", "f32", **PROBLEMS[0].query).family == "built-in"


def test_a_thread_pool_serves(toys):
    with ThreadPoolExecutor(2) as executor:
        (result,) = tuning.tune(PROBLEMS, 600, executor=executor)
    _remote._keeper._close()
    assert [(each.problem, each.candidates) for each in result.outcomes] == [(each, 2) for each in PROBLEMS]
    assert all(each.after.seconds for each in result.outcomes)
    assert {acl.configs.parse(each.after.config).behaviour for each in result.outcomes} == {toy.RIGHT}
    assert not result.failures


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_dask_cluster_of_two_workers(toys, command, tmp_path):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "s.csv").write_text("m,n,k\n24,20,64\n8,40,32\n16,16,48\n")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path)}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        line = f"tune --shapes s.csv -o f.mlgo --budget 600 --json --scheduler {cluster.scheduler_address}"
        status, report, _ = command(line)
    assert status == 0
    (device,) = report["devices"]
    assert [each["candidates"] for each in device["shapes"]] == [2, 2, 2]
    assert mlgo.load("f.mlgo").trees
