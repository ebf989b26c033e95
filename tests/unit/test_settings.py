"""Settings as they come out of files."""

import pytest

from dure.settings import ConfigError, Settings, load_settings

KEYS = ["token", "model_key", "embedding_key", "memory_key"]


@pytest.mark.parametrize("name", KEYS)
def test_a_key_is_taken_without_the_newline_of_its_file(name, tmp_path, monkeypatch):
    monkeypatch.setenv(f"DURE_{name.upper()}", "sk-private\r\n")
    assert getattr(load_settings(data=str(tmp_path)), name) == "sk-private"


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("key", ["sk-private\nsecond line", "“sk-private”"])
def test_a_key_that_no_header_can_carry_is_refused_without_being_repeated(name, key):
    with pytest.raises(ConfigError, match=f"DURE_{name.upper()}") as caught:
        Settings(**{name: key})
    assert "sk-private" not in str(caught.value)


@pytest.mark.parametrize("name", ["dure.toml", "dure.TOML"])
def test_the_file_is_read_whatever_the_case_of_its_ending(name, tmp_path, monkeypatch):
    (tmp_path / name).write_text("worker_slots = 7")
    monkeypatch.chdir(tmp_path)
    assert load_settings(data=str(tmp_path)).worker_slots == 7
