"""The Tune trial: it hands a batch to the board, and reports finished packs until the next batch is ready."""

from typing import Any

import ray
import ray.tune

NAMESPACE = "fairedu"


class Courier(ray.tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._board = ray.get_actor(config["board"], NAMESPACE)
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self._batch = config["batch"].number
        ray.get(self._board.post.remote(config["batch"]))
        return True

    def step(self) -> dict[str, Any]:
        return {"done": ray.get(self._board.wait.remote(self._batch))}
