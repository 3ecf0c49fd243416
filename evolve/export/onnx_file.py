"""The model file: the ONNX graph, and metadata from which the genome can be read back whole."""

import json
from base64 import b64decode, b64encode
from dataclasses import replace
from importlib.metadata import version
from typing import Annotated, Any, Literal, Self

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import to_json

from evolve.adapt.error_bars import Calibration
from evolve.adapt.plant_filter import new_belief
from evolve.codings import Coding
from evolve.errors import ModelError
from evolve.export.onnx_graph import OPERATORS, build_graph, slots
from evolve.net.genome import MAX_NEURONS, MAX_WEIGHTS, Dynamics, Genome, head_size, prior_belief
from evolve.plants.view import View

FORMAT_VERSION = 2  # in version 1, there are no limits, indicators, linear contexts or dynamics
OPSET, IR_VERSION = 17, 8
MAX_FILE_BYTES = 64 * 2**20
MAX_CARD_BYTES = 2**20  # a listing of models must fit in a message
PREFIX = "quickstudy."

Index = Annotated[int, Field(ge=0, lt=2**31)]
Size = Annotated[float, Field(ge=0, le=1e30)]
Number = Annotated[float, Field(ge=-1e30, le=1e30)]


class Card(BaseModel):
    """What a model says of itself."""

    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    problem: str
    inputs: tuple[str, ...] = Field(min_length=1)
    outputs: tuple[str, ...] = Field(min_length=1)
    learns_from: str | None
    fixed: bool = False  # it takes those data, and learns nothing from them
    codings: dict[str, Coding] = {}  # of the inputs that are categories or dates
    calibration: Calibration = Calibration()
    dt: float | None = Field(default=None, gt=0, allow_inf_nan=False)  # a controller's, in seconds
    adapted: bool = False  # saved from a unit, so the scores are its ancestor's
    data_digest: str = ""  # of the user's own data
    trained_on: list[str] = []  # hashes that tell its units, if it trained on all of a table's
    settings: dict[str, Any] = {}
    scores: dict[str, Any] = {}


class _Topology(BaseModel):
    """The kernels check no bounds, so nothing reaches them that has not passed here."""

    columns: list[Index] = Field(min_length=1, max_length=MAX_NEURONS)
    squashed: list[bool]
    neurons: int = Field(ge=1, le=MAX_NEURONS)
    sources: list[Index] = Field(max_length=MAX_WEIGHTS)
    targets: list[Index]
    activation: Literal["tanh", "logistic"]
    bounded: bool
    indicators: list[bool] = []
    linear_contexts: Index = 0
    gains: Index = 0


class _Dynamics(BaseModel):
    net: str  # a model file of its own, in base64
    moving: list[Index]
    tolerances: list[Annotated[float, Field(ge=1, le=1e30)]]
    facets: list[list[Number]]
    probe: Size


class _Header(Card):
    topology: _Topology
    step_sizes: list[Size]
    spread: list[Annotated[float, Field(allow_inf_nan=False)]] = []  # the rest of the belief
    dynamics: _Dynamics | None = None
    prior: dict[Literal["pull", "noise"], Size] = Field(min_length=2)

    @model_validator(mode="after")
    def _is_a_net(self) -> Self:
        net = self.topology
        sources, targets = np.array(net.sources, int), np.array(net.targets, int)
        first, nodes = 1 + len(net.columns), 1 + len(net.columns) + net.neurons
        head = head_size(len(self.outputs), net.linear_contexts, net.gains)
        if not (
            len(net.squashed) == len(net.columns)
            and len(net.indicators) in (0, len(net.columns))
            and not (net.linear_contexts and (net.bounded or net.gains))
            and net.gains <= len(net.columns)
            and self.codings.keys() <= set(self.inputs)
            and head <= net.neurons
            and len(sources) == len(targets) == len(self.step_sizes)
            and np.all((sources < targets) & (sources < nodes - head))
            and np.all((first <= targets) & (targets < nodes))
            and np.all(np.diff(targets * nodes + sources) > 0)
        ):
            raise ValueError("the topology is not a feed-forward net")
        return self


def encode(genome: Genome, card: Card) -> bytes:
    proto = onnx.helper.make_model(
        build_graph(genome, len(card.inputs)),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="quickstudy",
        producer_version=version("quickstudy"),
    )
    topology = _Topology(
        columns=genome.columns.tolist(),
        squashed=genome.squashed.tolist(),
        neurons=len(genome.slopes),
        sources=genome.sources.tolist(),
        targets=genome.targets.tolist(),
        activation="tanh" if genome.centred else "logistic",
        bounded=genome.bounded,
        indicators=genome.indicators.tolist(),
        linear_contexts=genome.linear_contexts,
        gains=genome.gains,
    )
    header = {
        **card.model_dump(mode="json"),
        "format_version": FORMAT_VERSION,
        "topology": topology.model_dump(),
        "step_sizes": genome.step_sizes.tolist(),
        "spread": genome.belief[genome.belief_size :].tolist(),
        "prior": {"pull": float(genome.pull), "noise": float(genome.noise)},
    }
    if genome.dynamics:
        header["dynamics"] = _described(genome, genome.dynamics, card).model_dump()
    properties = {PREFIX + key: json.dumps(value) for key, value in header.items()}
    onnx.helper.set_model_props(proto, properties)
    return bytes(proto.SerializeToString())


def _described(policy: Genome, dynamics: Dynamics, card: Card) -> _Dynamics:
    view = View.of_policy(policy)
    own = Card(
        problem=card.problem,
        inputs=view.names(card.inputs, card.outputs)[: view.size] + card.outputs,
        outputs=tuple(f"change of {card.inputs[column]}" for column in view.moving),
        learns_from="samples",
    )
    return _Dynamics(
        net=b64encode(encode(dynamics.genome, own)).decode(),
        moving=dynamics.moving.tolist(),
        tolerances=dynamics.tolerances.tolist(),
        facets=dynamics.facets.tolist(),
        probe=dynamics.probe,
    )


def decode(data: bytes) -> tuple[Genome, Card]:
    if len(data) > MAX_FILE_BYTES:
        raise ModelError(f"the file is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    try:
        proto = onnx.load_model_from_string(data)
    except DecodeError:
        raise ModelError("the file is corrupt, or is not ONNX") from None
    if not proto.graph.node:
        raise ModelError("the file is empty or corrupt: it holds no ONNX graph")
    if any(node.op_type not in OPERATORS for node in proto.graph.node):
        raise ModelError("the file is not a quickstudy model: its graph has other operators")
    if any(map(onnx.external_data_helper.uses_external_data, proto.graph.initializer)):
        raise ModelError("the file keeps tensors in external files, which is not allowed")
    try:
        header = _header(proto)
        card = Card(**{field: getattr(header, field) for field in Card.model_fields})
        # This raises for text that JSON cannot hold, and for nesting without end.
        if len(to_json(card.model_dump(mode="json"))) > MAX_CARD_BYTES:
            raise ModelError(f"the file's metadata is over {MAX_CARD_BYTES // 2**20} MiB")
        return _genome(header, proto.graph), card
    except ModelError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise ModelError(f"the file's metadata is corrupt: {where} {first['msg']}") from None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ModelError(f"the file is corrupt: {error}") from None


def _header(proto: onnx.ModelProto) -> _Header:
    fields = {
        entry.key.removeprefix(PREFIX): json.loads(entry.value)
        for entry in proto.metadata_props
        if entry.key.startswith(PREFIX)
    }
    if "format_version" not in fields:
        raise ModelError("the file is ONNX, but not a quickstudy model: it lacks the metadata")
    if fields["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise ModelError(
            f"the file has format version {fields['format_version']}, and this quickstudy reads "
            f"up to version {FORMAT_VERSION}: upgrade quickstudy"
        )
    return _Header(**fields)


def _genome(header: _Header, graph: onnx.GraphProto) -> Genome:
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    dtype = np.dtype("float64" if tensors["output.scales"].dtype == np.float64 else "float32")

    def tensor(name: str, *shape: int, finite: bool = True) -> Any:
        found = tensors.get(name)
        if found is None or (found.shape, found.dtype) != (shape, dtype):
            raise ValueError(f"it lacks a {dtype} tensor {name!r} of shape {shape}")
        if np.isnan(found).any() or (finite and np.isinf(found).any()):
            raise ValueError(f"its tensor {name!r} holds NaN or inf")
        return found.copy()

    net, outputs = header.topology, len(header.outputs)
    ends = ("output.lowest", "output.highest") if "output.lowest" in tensors else ()
    limits = [tensor(name, outputs, finite=False) for name in ends]
    blank = Genome(
        columns=np.array(net.columns, np.int32),
        offsets=tensor("renormalisation.offsets", len(net.columns)),
        coefficients=np.zeros(len(net.columns), dtype),
        squashed=np.array(net.squashed, bool),
        output_offsets=tensor("output.offsets", outputs),
        output_scales=tensor("output.scales", outputs),
        sources=np.array(net.sources, np.int32),
        targets=np.array(net.targets, np.int32),
        weights=np.zeros(len(net.sources), dtype),
        step_sizes=np.array(header.step_sizes, dtype),
        slopes=np.zeros(net.neurons, dtype),
        centred=net.activation == "tanh",
        bounded=net.bounded,
        limits=np.array(limits, dtype).T.reshape(-1, 2),
        indicators=np.array(net.indicators, bool),
        linear_contexts=net.linear_contexts,
        belief=prior_belief(outputs, net.linear_contexts).astype(dtype),
        gains=net.gains,
    )
    if header.dynamics:
        blank = _with_dynamics(blank, len(header.inputs), header.dynamics)
    if max(net.columns) >= len(header.inputs) + blank.memory[1:].sum():
        raise ValueError("the topology is not a feed-forward net: it reads a missing input")
    if len(header.spread) != len(blank.belief) - blank.belief_size:
        raise ValueError("the contexts' covariance has the wrong size")
    if np.abs(header.spread).max(initial=0) > np.finfo(dtype).max:
        raise ValueError("the contexts' covariance overflows")
    blank.belief[blank.belief_size :] = header.spread
    genes = blank.genes.copy()
    for name, held in slots(blank).items():
        genes[held.numbers] = tensor(name, *held.shape).ravel()[held.places]
    return replace(blank.with_genes(genes), pull=header.prior["pull"], noise=header.prior["noise"])


def _with_dynamics(policy: Genome, inputs: int, given: _Dynamics) -> Genome:
    net, card = decode(b64decode(given.net))
    moving, size = np.array(given.moving, int), net.linear_contexts
    view = View.of(inputs, len(policy.output_scales), size, moving)
    if not (
        size
        and not (net.dynamics or policy.linear_contexts)
        and net.dtype == policy.dtype
        and len(card.inputs) == view.size + view.actions
        and len(card.outputs) == len(moving) == len(given.tolerances)
        and moving.max() < inputs
        and all(len(facet) == size + 1 for facet in given.facets)
    ):
        raise ValueError("its dynamics do not fit its policy")
    facets = np.reshape(given.facets, (-1, size + 1))
    return replace(
        policy,
        memory=view.memory,
        belief=new_belief(view).astype(policy.dtype),
        dynamics=Dynamics(net, moving, np.array(given.tolerances), facets, given.probe),
    )
