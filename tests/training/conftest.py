import pytest

from xdeval.training.demo import write_features


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Options that train on synthetic features with planted events."""
    folder = tmp_path_factory.mktemp("planted")
    annotations = write_features(folder, training_videos=90, test_videos=30)
    return {"features": folder / "features", "annotations": annotations}


@pytest.fixture(scope="session")
def flags(planted):
    return [part for name, value in planted.items() for part in (f"--{name}", str(value))]
