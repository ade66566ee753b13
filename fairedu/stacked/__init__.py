"""Many small trainings as one: every tensor has a leading member axis K, and members never influence each other."""

from fairedu.stacked.fit import fit
from fairedu.stacked.layers import MLP, Linear, load_weights, member_weights, pick, take_rows
from fairedu.stacked.members import Members, Streams
from fairedu.stacked.optim import Adam

__all__ = ["MLP", "Adam", "Linear", "Members", "Streams", "fit", "load_weights", "member_weights", "pick", "take_rows"]
