"""A penetration model's directory, loaded with its card validated and its ONNX files verified."""

from dataclasses import dataclass
from pathlib import Path

from meltwatch.core.errors import InputError
from meltwatch.models.directory import (
    BUNDLED_DIRECTORY,
    CARD_FILE_NAME,
    compute_sha256,
    read_card,
    verify_onnx_file,
)
from meltwatch.models.penetration.card import ModelCard, NetworkCard, NetworkName

DEMO_DIRECTORY = BUNDLED_DIRECTORY / "demo"
IDENTITY_HEX_DIGITS = 12


@dataclass(frozen=True)
class ModelBundle:
    """A penetration model whose files have been verified. It holds no inference session."""

    directory: Path
    card: ModelCard
    identity: str
    """A prefix of the card's SHA-256. The card in turn holds the SHA-256 of each network."""

    @property
    def onnx_paths(self) -> dict[NetworkName, Path]:
        """The file of each network. Empty for a model that has only a detector."""
        networks = self.card.networks
        return {name: self.get_onnx_path(name) for name in networks if networks[name].sha256}

    def get_network(self, network: NetworkName) -> NetworkCard:
        """Return the card's entry for `network`, or raise InputError if the model lacks it."""
        if network not in self.card.networks:
            raise InputError(
                f"The model {self.directory} has no {network} network. Use the network "
                f"{' or '.join(self.card.networks)}, or train with the preset standard."
            )
        return self.card.networks[network]

    def get_onnx_path(self, network: NetworkName) -> Path:
        return get_onnx_path(self.directory, network)

    def check_frame_size(self, width: int, height: int, source_name: str) -> None:
        """Raise InputError unless the model was trained on frames of `width` by `height` pixels.

        `source_name` names the origin of the frames, as the subject of the error message.
        """
        if (width, height) != (self.card.width, self.card.height):
            raise InputError(
                f"{source_name} has frames of {width}x{height}, but the model was trained on "
                f"{self.card.width}x{self.card.height}. Use frames of that size, or train a "
                "model on this one."
            )


def get_onnx_path(directory: Path, network: NetworkName) -> Path:
    return directory / f"{network}.onnx"


def load_model(path: Path | str) -> ModelBundle:
    """Load the model directory at `path`, or the bundled model if `path` is `demo`.

    Raises InputError if the card is invalid, or if an ONNX file does not match it.
    """
    directory = DEMO_DIRECTORY if str(path) == "demo" else Path(path)
    card = read_card(directory, ModelCard)
    for name, network in card.networks.items():
        if network.sha256:
            verify_onnx_file(get_onnx_path(directory, name), network.sha256)
    identity = compute_sha256(directory / CARD_FILE_NAME)[:IDENTITY_HEX_DIGITS]
    return ModelBundle(directory, card, identity)
