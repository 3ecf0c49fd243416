"""What a problem gives the methods, the loop and the reports."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from pydantic import Field

from evolve.adapt.meta_training import TINY, assess
from evolve.adaptation import STEPS
from evolve.errors import InputError
from evolve.model import Model
from evolve.names import folded
from evolve.net.genome import Genome
from evolve.options import Options
from evolve.pages.page import Page, flattened
from evolve.problems.task_sets import TaskSet
from evolve.seeds import RandomStream
from evolve.shapes import Array

TWO_LAYERS = 0.25  # the least scale of a founder at which a second layer is no bottleneck


def digest_of(rows: Array, *others: Array) -> str:
    """Of the rows as float32 has them and then, if they are finer than that, as they are."""
    forms = [rows] if rows.dtype == np.float32 else [rows.astype(np.float32), rows]
    return "".join(sha256(b"".join(a.data for a in (form, *others))).hexdigest() for form in forms)


def same_data(recorded: str, digest: str) -> bool:
    """As far as the recorded digest can tell: a float32 model knows only the first half."""
    return digest.startswith(recorded)


class SearchDefaults(NamedTuple):
    """How `cma` and `genetic` should search a problem, unless their settings say otherwise."""

    evaluations: int
    population: int  # for `cma`
    spread: float  # `cma`'s first σ
    patience: int  # generations without progress before `cma` restarts
    weight_limit: float  # for `genetic`
    validate_every: int | None  # generations; None if a net's loss is the same for every seed


class Problem(ABC):
    """Anything on which nets can be ranked. It is sent to workers, so it must pickle."""

    Settings: ClassVar[type[Options]] = Options
    learns_from: str | None = None  # the adapter of its models
    default_method: ClassVar[str] = "cma"
    nets_per_job: ClassVar[int] = 8  # how many `losses` should get at once
    releases_gil: ClassVar[bool] = True

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    search_defaults: SearchDefaults
    twins: Sequence[Genome] = ()  # the winner's, once a search with `folds` has ended
    digest = ""  # of the user's data, so that a resumed run notices a change

    def __init__(self, name: str, settings: Any) -> None:
        self.name, self.settings = name, settings
        self.notes: list[str] = []  # what the user should hear, such as rows left out

    @classmethod
    def usual_method(cls, settings: Mapping[str, Any]) -> str:
        """For a run whose `settings` name none."""
        return cls.default_method

    @property
    def kind(self) -> str:
        """What models and reports call the problem; unlike `name`, never a path."""
        return self.name

    @property
    def title(self) -> str:
        return self.kind

    @abstractmethod
    def new_net(self, rng: np.random.Generator, hidden: Sequence[int] | None = None) -> Genome:
        """A random net for a method that keeps its topology; small, unless `hidden` says."""

    @abstractmethod
    def losses(self, template: Genome, population: Array, seed: int) -> Array:
        """The loss of each row of genes, all on the same training members, which `seed` picks."""

    @abstractmethod
    def validate(self, genome: Genome) -> float:
        """The loss on fixed validation members. The lowest of a run wins."""

    @abstractmethod
    def test(self, model: Model, seed: int = 0) -> dict[str, Any]:
        """The scores to report: the file's, in ONNX Runtime, on members that no search saw."""

    def finished(self, winner: Genome, twins: Sequence[Genome]) -> Genome:
        """A search's winner as it is to be exported. The problem keeps its twins, for the test."""
        self.twins = twins
        return winner

    def card_fields(self, winner: Genome) -> dict[str, Any]:
        """What else the winner's file should say of it."""
        return {}

    @classmethod
    def retest(cls, model: Model, settings: Any, seed: int, data: str | None) -> dict[str, Any]:
        """Test a model of this problem again. `data` is where the user's own are now."""
        if data:
            raise InputError(f"--table is for a table's model, and this is a {model.problem} model")
        return cls(model.problem, settings).test_same(model, seed)

    def test_same(self, model: Model, seed: int) -> dict[str, Any]:
        if [*map(folded, self.inputs + self.outputs)] != [
            *map(folded, model.inputs + model.outputs)
        ]:
            raise InputError(f"{self.name} does not have the inputs and outputs of this model")
        return self.test(model, seed)

    def report(self, page: Page, model: Model) -> None:
        """Add the results to a run's report, after `test`. Import the slow matplotlib in here."""
        page.paragraph(
            "These are the exported file's scores in ONNX Runtime, on episodes that the search "
            "never saw. This net does not adapt."
        )
        page.table(["Score", "Value"], flattened(model.card.scores))

    def coefficient_bounds(self, template: Genome) -> Array:
        """The two ends of each renormalisation coefficient's range; where equal, it is fixed."""
        return np.array([template.coefficients, template.coefficients])


class Criterion(NamedTuple):
    """One part of a net's fitness: the weights of its log errors before and after adaptation."""

    family: Any  # anything that `evolve.adapt.meta_training.draw` takes
    episodes: int
    before: float
    after: float


class MetaTraining(NamedTuple):
    """How `plastic` should meta-train on a family."""

    generations: int
    batches: int  # in one generation
    episodes: int  # in one batch
    unadapted: float  # the weight of the error before adaptation, beside 1 for the error after
    rate: float = 0.01  # Adam's, at the start
    reach: float = 2.7  # see `evolve.adapt.meta_training.Training`
    clip: float = 2.0  # likewise
    inner_loop_cost: float = (
        1.0  # a net that both steps and solves gets so many times fewer batches
    )
    step_size_rate: float = 0.0  # at 0, step sizes change by mutation alone


class FamilySettings(Options):
    steps: int = Field(STEPS, ge=0, le=1_000)
    linear_contexts: int = Field(0, ge=0, le=0)


def scaled(widths: Iterable[int], scale: float) -> list[int]:
    """Narrower layers. A second one is dropped first."""
    narrower = [round(width * scale) for width in widths]
    return [width for width in narrower[: None if scale > TWO_LAYERS else 1] if width]


class Averaging(Protocol):
    """For a family that has simple founders, and whose best nets are worth averaging."""

    optimism: float  # the share by which the best of many nets validates better than it is

    def simple_founder(self, seed: int) -> list[Genome]:
        """A fitted net and its twins."""

    def averaged(self, nets: Sequence[Genome]) -> Genome: ...


class Family(Problem):
    """A problem with gradients, whose nets adapt to each member."""

    default_method = "plastic"
    meta_training: MetaTraining
    keeps_plastic_weights: ClassVar[bool] = False  # even where linear contexts would do alone
    # Where members are few, a net trains on them all. It is then judged by its twins: one for each
    # of these, which trains on some of the members and validates on the rest.
    folds: Sequence["Family"] = ()
    averaging: "Averaging | None" = None

    @abstractmethod
    def founder(
        self, rng: np.random.Generator, hidden: Sequence[int] | None = None, scale: float = 1.0
    ) -> Genome:
        """A random net of a random promising shape, for `plastic` to start from.

        A `scale` under 1 shrinks every part of it but the `hidden` layers that were asked for.
        """

    @abstractmethod
    def episodes(self, genome: Genome, rng: np.random.Generator) -> Any:
        """The training members, as `meta_training.draw` takes them. One thread's own."""

    @abstractmethod
    def task_set(self, count: int | None) -> TaskSet:
        """`count` members, or the usual number, for the methods of Hüsken and Sendhoff."""

    def cross_validate(self, nets: Sequence[Genome]) -> float:
        """The validation loss of a net, given with its twins."""
        if not self.folds:
            return self.validate(nets[0])
        if not np.isfinite(nets[0].genes).all():
            return np.inf
        pairs = zip(self.folds, nets[1:], strict=True)
        return float(np.mean([fold.validate(net) for fold, net in pairs]))

    def losses(self, template: Genome, population: Array, seed: int) -> Array:
        members, meta_training = (
            self.episodes(template, RandomStream.TRAINING.rng(seed, 0)),
            self.meta_training,
        )
        criteria = [Criterion(members, meta_training.episodes, meta_training.unadapted, 1.0)]
        return np.array(
            [
                self._fitness(template, genes, criteria, RandomStream.TRAINING.rng(seed, 1))
                for genes in population.astype(template.dtype, order="C")
            ]
        )

    def _fitness(
        self, genome: Genome, genes: Array, criteria: list[Criterion], rng: np.random.Generator
    ) -> float:
        """The weighted geometric mean of the errors."""
        net, plasticity, steps = genome.net, genome.plasticity, self.settings.steps
        errors = [
            assess(c.family, net, genes, plasticity, steps, c.episodes, rng) for c in criteria
        ]
        weights = [(c.before, c.after) for c in criteria]
        return float(np.exp(np.average(np.log(np.add(errors, TINY)), weights=weights)))
