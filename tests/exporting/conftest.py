import datasets
import pytest


@pytest.fixture(autouse=True)
def offline_datasets(tmp_path, monkeypatch):
    """Even a local load would report to the Hub, and fill the user's cache."""
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets-cache")
