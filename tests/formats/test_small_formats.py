"""Tests of durations, schedules, host rules, masking, inline folders and stored names."""

import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from landscaper.api import names
from landscaper.base.errors import BadInput
from landscaper.base.masking import masked
from landscaper.formats.compression import gunzipped, gzipped
from landscaper.formats.durations import next_occurrence, parse_duration
from landscaper.formats.folders import Folder
from landscaper.formats.hosts import HostPolicy


def test_durations_and_schedules_are_parsed():
    noon = datetime(2026, 7, 1, 12, tzinfo=UTC)
    assert parse_duration("1h30m1.5s") == timedelta(seconds=5401.5)
    assert next_occurrence("@every 90m", noon) == noon + timedelta(minutes=90)
    assert next_occurrence("CRON_TZ=Europe/Berlin 0 15 * * *", noon) == noon + timedelta(hours=1)
    with pytest.raises(BadInput, match="not a cron schedule"):
        next_occurrence("often", noon)


def test_gzip_is_read_up_to_a_limit_and_takes_only_the_memory_of_its_content():
    content = bytes(range(256)) * 1000
    assert gunzipped(gzipped(content), 100_001) == content[:100_001]
    tracemalloc.start()
    try:
        assert gunzipped(gzipped(content) * 2, 2**30) == content * 2
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("host", ["169.254.1.1", "0xa9fe0101", "2851995905", "fe80::1", "::ffff:169.254.1.1"])
def test_a_link_local_address_is_refused_in_every_spelling(host):
    with pytest.raises(BadInput, match="link-local"):
        HostPolicy(("*",)).check(host)


def test_allowed_hosts_match_whole_names():
    policy = HostPolicy(("*.example.com",))
    policy.check("API.example.com.")
    with pytest.raises(BadInput, match="allowed-hosts"):
        policy.check("api.example.com.evil.test")


def test_a_secret_is_masked_in_the_forms_that_errors_quote():
    assert masked('s3c"ret, s3c\\"ret, czNjInJldA==', ['s3c"ret']) == "***, ***, ***"
    assert masked("bad: two\n  words", ["two words"]) == "bad: ***"


def test_a_folder_survives_its_inline_form():
    folder = Folder({"a/b.txt": b"text", "a/c.bin": bytes(range(256)), "empty": b""})
    assert Folder.from_inline(folder.to_inline()) == folder


def test_names_that_are_stored_in_clusters_stay_as_they_are():
    assert names.part_name("shop", "network") == "shop-network-830b270a"
    assert names.data_object_name("", "plain") == "plain"
    assert names.data_object_name("Inst.shop", "key") == "qhjpfdtc57nk76l7jzbgynylfnniztm7"
    assert names.part_name("a-b", "c") != names.part_name("a", "b-c")
