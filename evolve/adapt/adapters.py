"""The adapter for each kind of data, by the name that a model file gives it."""

from evolve.adapt.adapter import Adapter, Description
from evolve.adapt.landers import LanderAdapter
from evolve.adapt.linear_samples import LinearSampleAdapter
from evolve.adapt.samples import SampleAdapter
from evolve.adapt.transitions import FixedPolicy, TransitionAdapter
from evolve.errors import ModelError
from evolve.net.genome import Genome


class Fixed(Adapter):
    """Of a net that takes no data."""

    data = ""

    def __init__(self, genome: Genome, card: Description) -> None:
        self.genome, self.parts = genome, {}


# By what a model learns from, and how.
ADAPTERS: dict[tuple[str | None, str], type[Adapter]] = {
    (None, "rprop"): Fixed,
    ("samples", "rprop"): SampleAdapter,
    ("samples", "contexts"): LinearSampleAdapter,
    ("transitions", "rprop"): LanderAdapter,
    ("transitions", "dynamics"): TransitionAdapter,
    ("transitions", "fixed"): FixedPolicy,
}


def adapter_for(genome: Genome, card: Description, learns_from: str | None, fixed: bool) -> Adapter:
    ways = {"contexts": genome.linear_contexts, "dynamics": genome.dynamics, "fixed": fixed}
    kind = learns_from, " ".join(way for way, used in ways.items() if used) or "rprop"
    if kind not in ADAPTERS:
        raise ModelError(f"the file's metadata is corrupt: no such net learns from {learns_from!r}")
    return ADAPTERS[kind](genome, card)
