"""The adapter for each kind of data, by the name that a model file gives it."""

from evolve.adapt.adapter import Adapter, Description
from evolve.adapt.landers import LanderAdapter
from evolve.adapt.linear_samples import LinearSampleAdapter
from evolve.adapt.samples import SampleAdapter
from evolve.adaptation import Adaptation
from evolve.errors import InputError
from evolve.net.genome import Genome
from evolve.shapes import Array


class Fixed(Adapter):
    """Of a net that does not adapt."""

    data = ""

    def __init__(self, genome: Genome, card: Description) -> None:
        self.genome, self.parts = genome, {}

    def learn(self, rows: Array, steps: int, new: int, stop: Array) -> tuple[Array, Adaptation]:
        raise InputError("this model does not adapt")

    def warm_up(self, x: Array) -> None:
        pass


# By what a model learns from, and whether it has linear contexts.
ADAPTERS: dict[tuple[str | None, bool], type[Adapter]] = {
    (None, False): Fixed,
    ("samples", False): SampleAdapter,
    ("samples", True): LinearSampleAdapter,
    ("transitions", False): LanderAdapter,
}
