"""Where torch and TensorFlow keep the layers of the default networks.

The structure follows from the weights. Activations and strides can only come from the config.
"""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, takewhile
from typing import Any, NamedTuple

from typing_extensions import override

from visualizer.core import Array
from visualizer.errors import Flag, UserError
from visualizer.rllib.old_stack.layers import Chain, Layer, keras_layer
from visualizer.rllib.old_stack.weights import Weights

Config = Mapping[str, Any]
# RLlib's default strides, by the kernel sizes that go with them.
_DEFAULT_STRIDES = {
    (8, 4, 11): (4, 2, 1),
    (4, 4, 11): (2, 2, 1),
    (5, 5): (2, 2),
    (4, 4, 4, 4): (2, 2, 2, 2),
    # The last number is the image's side, for kernels that several sizes share.
    (8, 4, 11, 96): (4, 2, 2),
}


class LSTMWeights(NamedTuple):
    """An LSTM and the two heads after it, in torch's layout."""

    input_weight: Array  # [4 cells, inputs], gates as input, forget, candidate, output
    state_weight: Array  # [4 cells, cells]
    bias: Array
    logits: Layer
    value: Layer | None


class Layout(ABC):
    """Finds the layers of a default network among one framework's weight names."""

    channels_first: bool
    not_needed: str  # matches weights that play no part in acting

    def __init__(self, weights: Weights, scope: str = "") -> None:
        self.weights, self.scope = weights, scope
        self.names = [name for name in weights if name.startswith(scope)]

    @abstractmethod
    def hidden(self, chain: Chain, config: Config, depth: int | None) -> Chain:
        """Add a fully connected network without its logits.

        `depth` overrides what the weights suggest.
        """

    @abstractmethod
    def vision(self, chain: Chain, config: Config) -> Chain:
        """Add a vision network without its logits."""

    @abstractmethod
    def part(self, name: str) -> "Layout":
        """Return the layout of a network inside this one."""

    @abstractmethod
    def has_part_networks(self, config: Config) -> bool:
        """Tell whether the flat parts of a nested observation pass through layers of their own."""

    @abstractmethod
    def logits(self) -> Layer:
        """Return the last layer of a feed-forward policy."""

    @abstractmethod
    def free_log_std(self) -> Array | None:
        """Return the log-std that does not depend on the observation, if there is one."""

    @abstractmethod
    def recurrent(self) -> LSTMWeights | None:
        """Return the LSTM, if there is one."""

    def has_q_hiddens(self) -> bool:
        """Tell whether DQN's head has hidden layers.

        If so, the trunk gives features and not Q values.
        """
        return any(re.search(r"dueling_A_0|(^|/)hidden_0[/_]", name) for name in self.names)

    @abstractmethod
    def q_heads(self, dueling: bool) -> tuple[list[Layer], list[Layer]]:
        """Return the advantage layers and the state value layers."""

    @abstractmethod
    def value_layers(self) -> tuple[list[Layer], Layer | None]:
        """Return the value network's own hidden layers, if it has any, and its last layer."""


def hidden_activation(config: Config) -> Any:
    """Return the activation of a fully connected network's hidden layers."""
    return config["fcnet_activation" if config["fcnet_hiddens"] else "post_fcnet_activation"]


def dense_layers(chain: Chain, layers: Iterable[Layer], activation: Any) -> Chain:
    """Add dense layers with one activation to `chain`."""
    for layer in layers:
        chain = chain.dense(layer, activation)
    return chain


def strides_of(chain: Chain, layers: Sequence[Layer], config: Config) -> Sequence[Any]:
    """Return the stride of each convolution after `chain`: the config's, or RLlib's default."""
    kernels = tuple(layer.weight.shape[2] for layer in layers)
    default = _DEFAULT_STRIDES.get((*kernels, chain.shape[0])) or _DEFAULT_STRIDES.get(kernels, ())
    strides = [entry[2] for entry in config["conv_filters"] or ()] or default
    if len(strides) != len(layers):
        raise UserError(
            f"Policy {chain.weights.policy!r} has {len(layers)} convolutions, and the config "
            f"gives strides for {len(strides)}. Put the run's params file beside the checkpoint, "
            f"or pass the model's conv_filters in {Flag('config')}."
        )
    return strides


def convolutions(chain: Chain, layers: Sequence[Layer], config: Config) -> Chain:
    """Add convolutions to `chain`, with the config's strides. All but the last are padded."""
    for layer, stride in zip(layers, strides_of(chain, layers, config), strict=True):
        activation, is_padded = config["conv_activation"], layer is not layers[-1]
        chain = chain.convolution(
            layer, stride, activation, padded=is_padded, may_crop="._model." in layer.name
        )
    return chain


class TorchLayout(Layout):
    """Finds layers by the names in a torch state dict."""

    channels_first = True
    not_needed = (
        r"_value_branch|value_layer|value_module|^(twin_)?q_net|^log_alpha|^target_entropy"
        r"|^_curiosity_|^_re3_|\.sigma_[wb]$"
        # The networks for the parts of an input are also stored under these names.
        r"|(^|\.)(cnns|one_hot|flatten)\."
    )

    @override
    def hidden(self, chain: Chain, config: Config, depth: int | None) -> Chain:
        return dense_layers(chain, self._row("_hidden_layers.{}"), hidden_activation(config))

    @override
    def vision(self, chain: Chain, config: Config) -> Chain:
        stack = [layer for i in range(len(self.weights)) if (layer := self._find(f"_convs.{i}"))]
        chain = convolutions(chain, [layer for layer in stack if layer.weight.ndim == 4], config)
        chain, after = chain.flat(channels_first=True), [x for x in stack if x.weight.ndim == 2]
        for layer in after:
            # RLlib leaves out the activation before the logits.
            is_linear = layer is after[-1] and not config["no_final_linear"]
            chain = chain.dense(layer, None if is_linear else config["post_fcnet_activation"])
        return chain

    @override
    def part(self, name: str) -> Layout:
        return TorchLayout(self.weights, f"{self.scope}{name}.")

    @override
    def has_part_networks(self, config: Config) -> bool:
        return True  # If the parts have no networks, `hidden` finds no layers.

    @override
    def logits(self) -> Layer:
        return self._find("_logits") or self._find("logits_layer") or self._need("_logits")

    @override
    def free_log_std(self) -> Array | None:
        return self.weights.get(f"{self.scope}_append_free_log_std.log_std")

    @override
    def recurrent(self) -> LSTMWeights | None:
        if f"{self.scope}lstm.weight_ih_l0" not in self.weights:
            return None
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        inputs, state, *biases = (self.weights.need(f"{self.scope}lstm.{n}_l0") for n in names)
        logits, value = self._need("_logits_branch"), self._find("_value_branch")
        return LSTMWeights(inputs, state, biases[0] + biases[1], logits, value)

    @override
    def q_heads(self, dueling: bool) -> tuple[list[Layer], list[Layer]]:
        def head(module: str, letter: str) -> list[Layer]:
            last = self._find(f"{module}.{letter}")
            return [*self._row(f"{module}.dueling_{letter}_{{}}"), last] if last else []

        return head("advantage_module", "A"), head("value_module", "V") if dueling else []

    @override
    def value_layers(self) -> tuple[list[Layer], Layer | None]:
        own, last = self._row("_value_branch_separate.{}"), self._find("_value_branch")
        if own and own[0].weight.ndim == 4:
            return own[:-1], own[-1]
        return own, last or self._find("value_layer")

    def _row(self, pattern: str) -> list[Layer]:
        found = takewhile(bool, (self._find(pattern.format(index)) for index in count()))
        return [layer for layer in found if layer]

    def _find(self, name: str) -> Layer | None:
        # A noisy layer is played without its noise.
        if f"{self.scope}{name}.sigma_w" in self.weights:
            kernel, bias = (self.weights.need(f"{self.scope}{name}.{part}") for part in "wb")
            return Layer(name, kernel.T, bias)
        for position in (0, 1):  # The index is 1 if a padding layer comes first.
            stem = f"{self.scope}{name}._model.{position}"
            if f"{stem}.weight" in self.weights:
                beta = self.weights.get(f"{self.scope}{name}._model.{position + 1}._beta")
                bias = self.weights.need(f"{stem}.bias")
                return Layer(stem, self.weights[f"{stem}.weight"], bias, beta)
        return None

    def _need(self, name: str) -> Layer:
        if layer := self._find(name):
            return layer
        raise self.weights.unknown(f"lacks the layer {self.scope + name!r}")


class TensorFlowLayout(Layout):
    """Finds layers by Keras's names, in which a counter tells namesakes apart: fc_1, fc_1_1."""

    channels_first = False
    not_needed = (
        r"value|Adam|RMSProp|^beta\d_power|^(kl_coeff|lr|entropy_coeff|timestep|global_step|log_alpha)"
        # A target network has the later counters.
        r"|^(fc_\d+|fc_out|conv\d+|conv_out|logits|hidden_\d+|post_fcnet_\d+|log_std|lstm)_\d+\b"
    )

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self._taken = Counter[str]()

    @override
    def hidden(self, chain: Chain, config: Config, depth: int | None) -> Chain:
        layers = (
            self._row("fc_{}", 1)
            if depth is None
            else [self._need(f"fc_{i + 1}") for i in range(depth)]
        )
        if config["no_final_linear"] and (last := self._next("fc_out")):
            layers.append(last)
        return dense_layers(chain, layers, hidden_activation(config))

    @override
    def vision(self, chain: Chain, config: Config) -> Chain:
        layers = self._row("conv{}", 1)
        if config["no_final_linear"] and (last := self._next("conv_out")):
            layers.append(last)
        chain = convolutions(chain, layers, config).flat()
        after = self._row("post_fcnet_{}", 0)
        if not after and config["post_fcnet_hiddens"]:
            depth = len(config["post_fcnet_hiddens"])
            after = [
                self._need("conv_out"),
                *(self._need(f"post_fcnet_{i}") for i in range(1, depth)),
            ]
        return dense_layers(chain, after, config["post_fcnet_activation"])

    @override
    def part(self, name: str) -> Layout:
        return self

    @override
    def has_part_networks(self, config: Config) -> bool:
        return ("fc_1_1/kernel" if config["post_fcnet_hiddens"] else "fc_1/kernel") in self.weights

    @override
    def logits(self) -> Layer:
        last_post = sum(1 for name in self._taken if name.startswith("post_fcnet")) + 1
        for name in ("logits", f"post_fcnet_{last_post}", "fc_out", "conv_out"):
            if name not in self._taken and (layer := self._next(name)):
                return layer
        return self._need("fc_out")

    @override
    def free_log_std(self) -> Array | None:
        return self.weights.get("log_std")

    @override
    def recurrent(self) -> LSTMWeights | None:
        if "lstm/kernel" in self.weights:
            raise self.weights.unknown(
                "has a Keras LSTM from before TensorFlow 2.2, which is not supported: the file "
                "does not say whether its gates use sigmoid or hard_sigmoid"
            )
        cell = next(
            (m[0] for n in self.weights if (m := re.match(r"lstm/lstm_cell(_\d+)?/", n))), None
        )
        if cell is None:
            return None
        inputs, state, bias = (
            self.weights.need(cell + n) for n in ("kernel", "recurrent_kernel", "bias")
        )
        return LSTMWeights(inputs.T, state.T, bias, self._need("logits"), self._next("values"))

    @override
    def q_heads(self, dueling: bool) -> tuple[list[Layer], list[Layer]]:
        if "q_func/action_value/output_fc_w" in self.weights:
            return self._noisy("action_value/"), self._noisy(
                "state_value/dueling_"
            ) if dueling else []
        hidden = self._row("hidden_{}", 0)
        # The counter of unnamed layers may continue from the previous policy.
        numbers = sorted(
            int(m[1] or 0)
            for n in self.weights
            if (m := re.fullmatch(r"dense(?:_(\d+))?/kernel", n))
        )
        unnamed = [
            keras_layer(self.weights, f"dense_{number}" if number else "dense")
            for number in numbers
        ]
        if not hidden:
            return [], []
        return hidden + unnamed[:1], unnamed[1 : len(hidden) + 2] if dueling else []

    def _noisy(self, scope: str) -> list[Layer]:
        """Return the layers of a noisy head, without their noise."""
        hidden = (f"q_func/{scope}hidden_{index}" for index in count())
        names = takewhile(lambda name: f"{name}_fc_w" in self.weights, hidden)
        return [
            Layer(name, self.weights.need(f"{name}_fc_w").T, self.weights.need(f"{name}_fc_b"))
            for name in [*names, f"q_func/{scope}output"]
        ]

    @override
    def value_layers(self) -> tuple[list[Layer], Layer | None]:
        own = self._row("fc_value_{}", 1) or self._row("conv_value_{}", 1)
        return own, self._next("conv_value_out") or self._next("value_out")

    def _row(self, pattern: str, first: int) -> list[Layer]:
        found = takewhile(bool, (self._next(pattern.format(index)) for index in count(first)))
        return [layer for layer in found if layer]

    def _next(self, name: str) -> Layer | None:
        """Return the first layer of this name that has not been used yet."""
        stem = f"{name}_{self._taken[name]}" if name in self._taken else name
        if f"{stem}/kernel" not in self.weights:
            return None
        self._taken[name] += 1
        return keras_layer(self.weights, stem)

    def _need(self, name: str) -> Layer:
        if layer := self._next(name):
            return layer
        raise self.weights.unknown(f"lacks the layer {name!r}")
