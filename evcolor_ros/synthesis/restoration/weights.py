"""The weights of both restoration networks, in one file."""

from importlib.resources import files
from pathlib import Path

from torch import nn

from evcolor_ros.core.files.versioned import Notes, StoredFormat
from evcolor_ros.synthesis.restoration.deblur_network import DeblurNetwork
from evcolor_ros.synthesis.restoration.reconstruction_network import ReconstructionNetwork
from evcolor_ros.torch_utils import to_arrays, with_weights

RESTORATION_WEIGHTS = StoredFormat("evcolor restoration weights", version=1)
SHIPPED = Path(str(files("evcolor_ros") / "models" / "restoration.safetensors"))


class RestorationNetworks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.reconstruction = ReconstructionNetwork()
        self.deblur = DeblurNetwork()


def load_networks(path: Path) -> tuple[RestorationNetworks, Notes]:
    arrays, notes = RESTORATION_WEIGHTS.load(path)
    return with_weights(RestorationNetworks, arrays, path), notes


def save_networks(networks: RestorationNetworks, path: Path, notes: Notes, overwrite: bool) -> None:
    RESTORATION_WEIGHTS.save(path, to_arrays(networks.state_dict()), notes, overwrite)
