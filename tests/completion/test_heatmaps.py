import pytest
import torch

from recon.completion.heatmaps import feature_rows, write_heatmaps
from recon.formats.images import read_image
from recon.networks.completion.network import CompletionNetwork
from recon.networks.completion.settings import CompletionNetworkSettings

HOST_ROWS = ["Encoder", "Decoder", "Fused"]
GUIDED_ROWS = ["Colour", "Depth before guidance", "Depth after guidance"]


def frame():
    torch.manual_seed(0)
    return torch.rand(1, 3, 32, 128), torch.linspace(2, 9, 128) * (torch.rand(1, 1, 32, 128) < 0.05)


@pytest.mark.parametrize(
    ("host", "dfu", "names"),
    [
        ("slim", "guidance", [*HOST_ROWS, "DFU"]),
        ("s2d", "none", HOST_ROWS),
        ("lrru", "addition", [*HOST_ROWS, "DFU"]),
        ("guidenet", "guidance", [*GUIDED_ROWS, *HOST_ROWS, "DFU"]),
    ],
)
def test_each_kind_of_feature_is_shown_at_each_scale(host, dfu, names):
    network = CompletionNetwork(CompletionNetworkSettings(host, 0.125, dfu)).eval()
    rows = feature_rows(network.features(*frame()))
    assert list(rows) == names
    for name, maps in rows.items():
        widths = [8, 16, 32, 64] if name in GUIDED_ROWS else [16, 32, 64, 128]
        assert [feature.shape[3] for feature in maps] == widths


def test_the_figure_is_a_picture_full_of_panels(tmp_path):
    write_heatmaps(CompletionNetwork().eval(), *frame(), tmp_path / "features.png")
    picture = read_image(tmp_path / "features.png")
    assert (picture < 250).any(2).mean() > 0.5
