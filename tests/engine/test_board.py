import asyncio
import math

import numpy as np

from fairedu.engine.board import MOST_LOSSES, Batch, Board, Pack, Seat
from fairedu.workload import Outcome, Trial


def play(scenario, keys, idle_seconds=60):
    async def main():
        board = Board(idle_seconds)
        batch = Batch(0, [Pack([Trial(number, {})], key) for number, key in enumerate(keys)])
        await board.post(batch)
        await board.post(batch)
        await asyncio.wait_for(scenario(board), 30)

    asyncio.run(main())


def seat(run="a", rank=0, size=1, width=1):
    return Seat(run, rank, size, width, "cpu")


def ids(pack):
    return [trial.id for trial in pack.trials]


def test_packs_fit_their_worker_and_hold_one_key():
    async def scenario(board):
        assert ids(await board.take(seat("gpu", width=3))) == [0, 2, 3]
        assert ids(await board.take(seat("cpu"))) == [1]
        assert (await board.snapshot(math.inf)).waiting == 2

    play(scenario, "abaaab")


def test_the_first_gpu_to_report_leaves_work_for_the_others():
    async def scenario(board):
        await board.snapshot(8)
        assert [len(ids(await board.take(seat(rank=rank, size=4, width=256)))) for rank in range(4)] == [2] * 4

    play(scenario, "a" * 8)


def test_a_lost_pack_comes_back_with_its_checkpoint_and_is_stored_once():
    async def scenario(board):
        await board.take(seat("a"))
        await board.save("a.0", {"fit": {"step": np.array(7)}})
        await board.release("a", {0}, "killed")
        assert (await board.take(seat("b"))).stages["fit"]["step"] == 7
        for worker in ("a.0", "b.0"):
            await board.finish(worker, [Outcome()], 1.0)
        assert await board.wait(0)
        assert [pack.worker for pack in await board.collect()] == ["b.0"]

    play(scenario, "a")


def test_only_the_trial_that_kills_its_workers_fails():
    async def scenario(board):
        deaths = 0
        while (await board.snapshot(math.inf)).waiting:
            pack = await board.take(worker := seat(f"run{deaths}", width=4))
            if 2 in ids(pack):
                deaths += 1
                await board.release(worker.run, {0}, "segfault")
            else:
                await board.finish(worker.name, [Outcome()] * len(pack.trials), 1.0)
        packs = await board.collect()
        assert sorted(number for pack in packs for number in ids(pack)) == [0, 1, 2, 3]
        assert [ids(pack) for pack in packs if pack.outcomes[0].error] == [[2]]
        assert deaths <= 2 * MOST_LOSSES

    play(scenario, "aaaa")


def test_a_worker_that_went_down_with_its_neighbour_is_not_blamed():
    async def scenario(board):
        for attempt in range(2 * MOST_LOSSES):
            assert (await board.take(seat(f"run{attempt}", rank=0, size=2))).losses == 0
            await board.release(f"run{attempt}", {1}, "killed")

    play(scenario, "a")


def test_idle_workers_leave_together_once_none_of_their_run_is_busy():
    async def scenario(board):
        await board.take(seat(rank=0, size=2))
        idler = asyncio.create_task(board.take(seat(rank=1, size=2)))
        await asyncio.sleep(0.2)
        assert not idler.done()
        await board.finish("a.0", [Outcome()], 1.0)
        assert await board.take(seat(rank=0, size=2)) is None
        assert await idler is None
        assert not (await board.snapshot(math.inf)).seats

    play(scenario, "a", idle_seconds=0.05)


def test_closing_drops_what_waits_but_keeps_what_is_in_training():
    async def scenario(board):
        await board.take(seat())
        await board.close()
        await board.finish("a.0", [Outcome()], 1.0)
        assert await board.wait(0)
        assert [ids(pack) for pack in await board.collect()] == [[0]]

    play(scenario, "aaa")


def test_a_relieved_courier_leaves_and_the_next_reports_what_it_left():
    async def scenario(board):
        await board.take(seat())
        first = asyncio.create_task(board.wait(0))
        await asyncio.sleep(0.01)
        assert not first.done()
        await board.relieve(0)
        assert await first
        await board.finish("a.0", [Outcome()], 1.0)
        await board.post(Batch(1, [Pack([Trial(1, {})])]))
        assert not await board.wait(1)
        assert [ids(pack) for pack in await board.collect()] == [[0]]

    play(scenario, "a")
