"""The released detectors, as rows of data. Reading them needs no PyTorch."""

from dataclasses import dataclass

from xdeval.assets import Asset
from xdeval.detectors.interface import Mode

RELEASED_STREAMS = {"rgb": 1024, "audio": 128}
NO_LICENCE = "none stated"


@dataclass(frozen=True)
class Release:
    title: str
    checkpoint: Asset
    licence: str
    methods: dict[Mode, str]
    """The module's method for each mode."""
    layers: dict[str, str]
    """Our name for each layer or parameter, and the checkpoint's."""
    selected_on_test: bool = True
    """Whether its authors' code keeps the epoch with the best test AP."""

    @property
    def source(self) -> str:
        return f"https://github.com/{self.checkpoint.repository}"


def _hlnet_branch(name: str, first: int) -> dict[str, str]:
    return {
        f"branches.{name}.first": f"gc{first}",
        f"branches.{name}.residual": f"gc{first}.residual",
        f"branches.{name}.second": f"gc{first + 1}",
    }


RELEASES = {
    "hlnet": Release(
        "HL-Net",
        Asset(
            "Roc-Ng/XDVioDet",
            "f846d8cfc454943ec165bd2489b71e7dc0a1064d",
            "ckpt/wsanodet_mix2.pkl",
            "27067896258294da0a711e3f0c071190ea5848961298cbde389265627191ec2c",
        ),
        NO_LICENCE,
        {"offline": "offline", "online": "online"},
        {
            "fusion.0": "conv1d1",
            "fusion.2": "conv1d2",
            "online_layers.0": "approximator.0",
            "online_layers.1": "approximator.2",
            "online_head": "conv1d_approximator",
            **_hlnet_branch("holistic", 1),
            **_hlnet_branch("localized", 3),
            **_hlnet_branch("score", 5),
            "offline_head": "classifier",
        },
        selected_on_test=False,
    ),
    "macil-sd": Release(
        "MACIL-SD",
        Asset(
            "JustinYuu/MACIL_SD",
            "c20943fd51ea7b0ed23e719f65fdfc82a35be530",
            "ckpt/macil_sd.pkl",
            "155c802b42a5f17f205830c6a2028a37271b656ae31d4a060323c16e7e48cd30",
        ),
        "MIT",
        {"offline": "forward"},
        {
            "embed_rgb": "fc_v",
            "embed_audio": "fc_a",
            "query_norm": "cma.layer.sublayer.0.norm",
            "query": "cma.layer.self_attn.linears.0",
            "key": "cma.layer.self_attn.linears.1",
            "value": "cma.layer.self_attn.linears.2",
            "mix": "cma.layer.self_attn.linears.3",
            "feed_forward.0": "cma.layer.sublayer.1.norm",
            "feed_forward.1": "cma.layer.feed_forward.w_1",
            "feed_forward.2": "cma.layer.feed_forward.w_2",
            "head": "att_mmil.fc",
        },
    ),
    "cma": Release(
        "CMA",
        Asset(
            "yujiangpu20/cma_xdVioDet",
            "0ec12157604ded27f7c3c5a708b4671bd2dd6322",
            "ckpt/xd_a2v.pkl",
            "10e073cb873212da89dae054226afa154b784e47d629fd3f66598d1be5962609",
        ),
        NO_LICENCE,
        {"offline": "forward"},
        {
            "distance_weight": "dis_adj.w",
            "distance_bias": "dis_adj.bias",
            "query": "cross_attention.cross_attention.q",
            "key": "cross_attention.cross_attention.k",
            "value": "cross_attention.cross_attention.v",
            "mix": "cross_attention.cross_attention.o",
            "feed_forward.0": "cross_attention.norm",
            "feed_forward.1": "cross_attention.ffn.0",
            "feed_forward.3": "cross_attention.ffn.3",
            "head": "classifier",
        },
    ),
    "hypervd": Release(
        "HyperVD",
        Asset(
            "xiaogangpeng/HyperVD",
            "b87b354cc49ccb89911ec1e9732b5ccab0401365",
            "ckpt/pretrained.pkl",
            "b685c741455a782f554d4a7ffe311d9140fd9f6d157835e9ff917c365eb270fc",
        ),
        NO_LICENCE,
        {"offline": "forward"},
        {
            "embed_rgb.0": "conv1d1",
            "embed_rgb.2": "conv1d2",
            "similar.linear": "HFSGCN.encoder.layers.0.linear.weight",
            "similar.log_scale": "HFSGCN.encoder.layers.0.linear.scale",
            "nearby.linear": "HTRGCN.encoder.layers.0.linear.weight",
            "nearby.log_scale": "HTRGCN.encoder.layers.0.linear.scale",
            "head.weight": "HyperCLS.cls",
            "head.bias": "HyperCLS.bias",
        },
    ),
}
