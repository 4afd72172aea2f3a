"""A deployer repeats a request after a broken connection, which must not repeat its effect."""

import base64
import random
import signal
import tempfile

import pytest

from landscaper.runtime import pod_agent
from landscaper.runtime.programs import Lines


@pytest.fixture
def agent(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "landscaper-agent").mkdir()
    return pod_agent.Requests(shares_processes=False)


def test_a_file_is_replaced_only_once_it_is_whole(agent, tmp_path):
    (file := tmp_path / "state").write_text("old")
    for offset, text, last in ((0, b"ab", False), (2, b"cd", False), (4, b"e", True)):
        assert file.read_text() == "old"
        for _ in range(2):
            agent.write(str(file), offset, base64.b64encode(text).decode(), last)
    assert file.read_text() == "abcde"


def test_a_program_is_started_once_and_interrupted_once(agent, tmp_path, monkeypatch):
    signals = []
    for _ in range(2):
        agent.start("it", ["sleep", "600"], str(tmp_path), {})
    (program,) = agent._programs.values()
    monkeypatch.setattr(program, "send_signal", signals.append)
    for kill in (False, False, True):
        agent.interrupt(kill)
    assert (signals, program.wait()) == ([signal.SIGINT], -signal.SIGKILL)
    assert agent.poll("it", [0, 0]) == {"status": -signal.SIGKILL, "chunks": ["", ""]}


def test_a_folder_comes_back_with_its_modes_and_without_links(agent, tmp_path):
    (tmp_path / "state/empty").mkdir(parents=True)
    (tmp_path / "state/.key").touch(0o600)
    (tmp_path / "state/link").symlink_to(".key")
    assert agent.pack(str(tmp_path / "state"), str(tmp_path / "it.tar")) == ["link"]
    agent.unpack(str(tmp_path / "it.tar"), str(tmp_path / "again"))
    assert sorted(each.name for each in (tmp_path / "again").iterdir()) == [".key", "empty"]
    assert (tmp_path / "again/.key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("seed", range(20))
def test_lines_do_not_depend_on_how_the_output_is_cut(seed):
    chance, texts = random.Random(seed), []
    output, lines = "grüße\r\n\n".encode() + b"x" * 40_000 + b"\n\xff end", Lines(texts.append)
    while output:
        size = chance.choice([1, 2, 3, 5000])
        lines.feed(output[:size])
        output = output[size:]
    lines.close()
    assert all(text.endswith("\n") for text in texts)
    assert "".join(texts) == "grüße\n\n[a line of more than 32 KiB is left out]\n\ufffd end\n"
