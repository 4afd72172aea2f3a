"""The record of a container item and the logs of a job, as 0.4.0 stores them, open in every later release."""

from landscaper.api.builtin import encoded_data
from landscaper.formats.compression import packed
from landscaper.jobs.job_log import StoredLogs
from landscaper_deployers.container.deployer import Record


def test_the_record_of_a_container_item_opens():
    stored = {"version": 1, "hasRun": True, "unrecorded": True, "finished": "job", "failure": "why"}
    record = Record.model_validate(stored | {"state": ["a", "b"], "exports": ["c"]})
    assert (record.has_run, record.unrecorded, record.finished, record.failure) == (True, True, "job", "why")
    assert (record.state, record.exports) == (("a", "b"), ("c",))


def test_the_logs_of_a_job_open():
    job = {"id": "1", "action": "apply", "started": "2026-12-29T12:00:00Z", "dropped": 2, "lines": ["a"]}
    data = encoded_data({"logs": packed({"version": 1, "item": "main", "jobs": [job]})})
    logs = StoredLogs.of({"kind": "Secret", "data": data})
    assert (logs.item, [(each.id, each.dropped, each.lines) for each in logs.jobs]) == (
        "main",
        [("1", 2, ("a",))],
    )
