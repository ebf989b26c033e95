"""Settings: flags over the environment over `dure.toml` over what `dure up` left behind."""

from dure.settings.load import given_settings, load_settings
from dure.settings.model import ConfigError, Settings

__all__ = ["ConfigError", "Settings", "given_settings", "load_settings"]
