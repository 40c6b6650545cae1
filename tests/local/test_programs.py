import ssl
import subprocess

import certifi
import pytest

from stream_app.errors import StreamAppError
from stream_app.local import programs


@pytest.mark.parametrize(
    ("name", "script", "oldest", "will_do"),
    [
        ("java", "echo 'openjdk 17.0.15 2025-04-15'", 17, True),
        ("java", "echo 'java 25 2025-09-16 LTS'", 17, True),
        ("java", "echo 'openjdk 11.0.2 2019-01-15'", 17, False),
        ("java", "echo 'Unrecognized option: --version' >&2; exit 1", 17, False),
        ("redis-server", "echo 'Redis server v=7.0.15 sha=00000000:0 bits=64'", 7, True),
        ("redis-server", "echo 'Redis server v=6.0.16 sha=00000000:0 bits=64'", 7, False),
    ],
)
def test_a_program_that_is_too_old_counts_as_missing(tmp_path, monkeypatch, name, script, oldest, will_do):
    program = tmp_path / name
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert programs._on_path(name, oldest) == (program if will_do else None)


def test_an_install_is_repeated_only_if_it_was_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "_cache", lambda: tmp_path)

    def cut_short(folder):
        (folder / "half").touch()
        raise StreamAppError("offline")

    with pytest.raises(StreamAppError):
        programs._once("tool", "a mirror", cut_short)
    folder = programs._once("tool", "a mirror", lambda folder: (folder / "whole").touch())
    assert programs._once("tool", "a mirror", cut_short) == folder
    assert [path.name for path in folder.glob("[!.]*")] == ["whole"]


def test_java_reads_the_trust_store(tmp_path):
    authorities = ssl.create_default_context(cafile=certifi.where()).get_ca_certs(binary_form=True)
    store = tmp_path / "trusted.jks"
    store.write_bytes(programs._trust_store(authorities))
    keytool = [programs.java().resolve().with_name("keytool"), "-list", "-keystore", store]
    listing = subprocess.run(keytool, input="", capture_output=True, text=True, check=True).stdout
    assert listing.count("trustedCertEntry") == len(authorities) > 100
