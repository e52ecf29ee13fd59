"""XD-Violence figures as their sources report them. None of these was measured by xdeval."""

from dataclasses import dataclass

from xdeval.metrics.curves import Metric


@dataclass(frozen=True)
class Published:
    name: str
    modality: str
    figure: float
    source: str
    protocol: str | None = "official"
    metric: Metric = "ap"
    mode: str | None = None
    smoothed: bool = False
    selected_on_test: bool = False


def _from_the_paper(name: str, figure: float, mode: str | None = None) -> Published:
    return Published(name, "rgb+audio", figure, "Wu et al., ECCV 2020", mode=mode)


def _best_on_test(
    name: str,
    modality: str,
    figure: float,
    source: str,
    protocol: str | None = "official",
    *,
    smoothed: bool = False,
) -> Published:
    metric: Metric = "step_ap" if protocol == "vadclip" else "ap"
    return Published(name, modality, figure, source, protocol, metric, None, smoothed, True)


_SECOND_HAND = "zuble/uws4vad (second-hand)"
_URF = "Rathgrith/NeurIPS_2025-URF-ZS-HVAA"

PUBLISHED = (
    _from_the_paper("SVM", 50.78),
    _from_the_paper("OCSVM", 27.25),
    _from_the_paper("Hasan et al.", 30.77),
    _from_the_paper("Sultani et al.", 73.20),
    _from_the_paper("HL-Net", 73.67, "online"),
    _from_the_paper("HL-Net", 78.64, "offline"),
    _best_on_test("RTFM", "rgb", 77.81, "tianyu0207/RTFM", protocol=None),
    _best_on_test("UR-DMU", "rgb", 81.66, "henrryzh1/UR-DMU"),
    _best_on_test("MACIL-SD", "rgb+audio", 83.40, "JustinYuu/MACIL_SD"),
    _best_on_test("CMA", "rgb+audio", 83.54, _SECOND_HAND),
    _best_on_test("VadCLIP", "clip", 84.51, "nwpu-zxr/VadCLIP", "vadclip"),
    _best_on_test("BN-WVAD", "rgb", 84.93, "cool-xuan/BN-WVAD"),
    _best_on_test("PEL4VAD", "rgb", 85.59, "yujiangpu20/PEL4VAD", smoothed=True),
    _best_on_test("HyperVD", "rgb+audio", 85.67, _SECOND_HAND),
    _best_on_test("MAVD", "rgb+flow+audio", 86.07, "xjpp2016/MAVD"),
    _best_on_test("DSANet", "clip", 86.95, "lessiYin/DSANet", "vadclip"),
    Published("LAVAD", "language models", 62.01, _SECOND_HAND, "lavad"),
    Published("URF-HVAA", "language models", 68.07, _URF, "lavad", smoothed=True),
)
