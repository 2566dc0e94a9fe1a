"""Stands in for meson-python while pip downloads an sdist. The real one would compile it for this machine first."""

from pathlib import Path


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    (folder := Path(metadata_directory, "sdist.dist-info")).mkdir()
    (folder / "METADATA").write_bytes(Path("PKG-INFO").read_bytes())
    return folder.name
