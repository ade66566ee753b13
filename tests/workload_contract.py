"""What every workload must do. Subclass `WorkloadContract` and supply the `workload` and `configs` fixtures.

`configs` is two small configurations that differ but may share a pack.
"""

import json

import cloudpickle
import pandas as pd
import pytest
import safetensors.numpy

from fairedu.workload import Checkpoint, Device, Trial
from tests.pretend_gpu import GPU, pretend_gpu


def train(workload, *configs, first_id=0, checkpoint=None):
    pack = [Trial(first_id + index, config) for index, config in enumerate(configs)]
    return workload.train(pack, Device(), checkpoint or Checkpoint())


def train_on_pretend_gpu(workload, *configs):
    pack = [Trial(index, config) for index, config in enumerate(configs)]
    with pretend_gpu():
        return cloudpickle.loads(cloudpickle.dumps(workload)).train(pack, GPU, Checkpoint())


def assert_same_figures(left, right, tolerance):
    columns = [name for name in left.points if name.startswith(("val_", "test_"))]
    pd.testing.assert_frame_equal(left.points[columns], right.points[columns], atol=tolerance, rtol=0)


class WorkloadContract:
    tolerance = 0.02
    """Rounding differs with the width of a pack, and in float32 that can flip a few predictions."""

    @pytest.fixture(scope="class")
    @classmethod
    def outcomes(cls, workload, configs):
        return train(workload, *configs)

    def test_rows_hold_only_declared_metrics(self, workload, configs, outcomes):
        declared = {f"{split}_{name}" for split in ("val", "test") for name in workload.metrics}
        assert len(outcomes) == len(configs)
        for outcome in outcomes:
            assert outcome.error is None
            assert set(outcome.runs) - declared <= {"seed", "fold", "point", "error"}
            assert set(outcome.points) - declared <= {"point", "label", "sensitive"}
            assert not outcome.runs.duplicated(["seed", "fold", "point"]).any()
            assert sorted(outcome.points["point"]) == sorted(set(outcome.runs["point"]))

    def test_everything_can_be_stored_without_pickle(self, outcomes):
        for outcome in outcomes:
            assert json.loads(json.dumps(outcome.spec)).keys() == outcome.spec.keys()
            assert safetensors.numpy.load(safetensors.numpy.save(outcome.weights)).keys() == outcome.weights.keys()
            assert all(table.to_parquet() for table in outcome.tables.values())

    def test_a_trial_ignores_its_id_its_neighbours_and_its_process(self, workload, configs, outcomes):
        (alone,) = train(cloudpickle.loads(cloudpickle.dumps(workload)), configs[-1], first_id=41)
        assert_same_figures(alone, outcomes[-1], self.tolerance)

    def test_a_pack_resumes_from_a_checkpoint_exactly(self, workload, configs, outcomes):
        saved = []
        train(
            workload, *configs, checkpoint=Checkpoint(send=lambda stages: saved.append(dict(stages)), every_seconds=0)
        )
        resumed = train(workload, *configs, checkpoint=Checkpoint(saved[len(saved) // 2] if saved else None))
        for outcome, expected in zip(resumed, outcomes, strict=True):
            assert_same_figures(outcome, expected, 0)

    def test_it_keeps_the_rules_of_a_gpu(self, workload, configs, outcomes):
        assert_same_figures(train_on_pretend_gpu(workload, *configs)[-1], outcomes[-1], self.tolerance)

    def test_a_gpu_takes_at_least_as_much_as_a_core(self, workload):
        assert 1 <= workload.width(Device()) <= workload.width(Device("cuda", 80 * 2**30))
