"""Decides whether a wave whose members are ready has passed: by its soak, and by its queries.

The queries are evaluated at fixed times from the start of the soak to its end, and none is left out. The
status says up to which time that has happened. After a restart, the controller asks for the times since then,
which Prometheus still knows.

A result outside its range fails the wave. Without a result, the soak starts again once there is one. If that
takes long, the Fleet is Failed meanwhile, so that somebody is told.
Health is stale while a deployer is down, so no soak ends until the deployer is back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from landscaper.api.kinds.deployitem import DeployItem
from landscaper.api.kinds.fleet import Fleet, Wave
from landscaper.api.kinds.installation import Installation
from landscaper.api.kinds.verification import Check, Verification
from landscaper.api.meta.causes import Reason
from landscaper.api.meta.status import Phase
from landscaper.base.advice import command
from landscaper.base.digests import digest
from landscaper.base.errors import BadInput, located, shortened
from landscaper.engine.core.landscape import View
from landscaper.engine.core.outcomes import Outcome, outcome_of
from landscaper.engine.core.requests import Measure, Query, ReadDeployers, Reading, Sample
from landscaper.engine.fleet.generated import RosterMember
from landscaper.engine.fleet.queries import queries_for
from landscaper.formats.durations import parse_duration

_SECOND = timedelta(seconds=1)
_LONGEST_DEFAULT_INTERVAL = timedelta(seconds=30)
_TIME_TO_REPORT = timedelta(seconds=30)
_ASK_FOR_DEPLOYERS_AFTER = timedelta(seconds=5)
_FAILED_WITHOUT_RESULT_AFTER = timedelta(minutes=10)
_SAMPLES_PER_WRITE = 10
_MOST_QUERIES = 5000
_LONGEST_MESSAGE = 1000


@dataclass(frozen=True)
class Verdict:
    state: Literal["Soaking", "Failed", "Done"]
    until: datetime | None = None
    """When the soak ends, if that is known."""
    requeue_at: datetime | None = None
    record: Verification | None = None
    """What the wave's status must keep for the next call."""
    outcome: Outcome | None = None
    """What the Fleet reports, unless the wave is done."""


@dataclass(frozen=True)
class _Asked:
    check: Check
    member: str
    query: Query

    @property
    def name(self) -> str:
        return f'check "{self.check.name}"' + (f' of member "{self.member}"' if self.member else "")


def verdict(
    view: View,
    fleet: Fleet,
    wave: Wave,
    revision: str,
    members: Sequence[tuple[RosterMember, Installation]],
    ready_since: datetime | None,
    record: Verification | None,
    now: datetime,
) -> Verdict:
    """Judges a wave whose members have all been ready on the revision since `ready_since`."""
    if not members:
        return Verdict("Done")
    if not wave.verify and not _soak(wave):
        return Verdict("Done")
    try:
        asked = _asked(wave, [member for member, _ in members])
    except BadInput as error:
        return Verdict("Soaking", outcome=_unknown(fleet, wave, str(error), lasts=True))
    checks = [[check.to_json() for check in wave.verify], [entry.query.text for entry in asked]]
    subject = digest([revision, str(ready_since), checks], 12)
    record = record if record and record.subject == subject else None
    if asked:
        found = _by_queries(view, fleet, wave, subject, asked, ready_since, record, now)
    else:
        end = _end_of_soak(wave, ready_since) if ready_since else now
        over = record or Verification(subject=subject, checked=now)
        found = _soaking(fleet, wave, end, end, None) if now < end else Verdict("Done", record=over)
    if found.state != "Done" or not found.record or found.record.passed:
        return found
    if not _soak(wave) or not (problem := _stale_health(view, wave, [own for _, own in members], now)):
        return Verdict("Done", record=found.record.replace(passed=True))
    detail = f'wave "{wave.name}" soaks on, because its health is not known: {problem}'
    outcome = outcome_of(fleet, Phase.PROGRESSING, Reason.SOAKING, detail, code=Reason.UNKNOWN)
    # Leases change every few seconds, and so are not watched.
    return Verdict("Soaking", None, now + _ASK_FOR_DEPLOYERS_AFTER, found.record, outcome)


def _stale_health(view: View, wave: Wave, members: list[Installation], now: datetime) -> str:
    """Names a deployer that reports the members' health, and is down or has had no time to look."""
    running: dict[str, datetime | None] = view.request(ReadDeployers())
    latest_start = now - min(_soak(wave), _TIME_TO_REPORT)
    blind = {identity for identity, since in running.items() if not since or since > latest_start}
    tree = list(members) if blind else []
    for installation in tree:
        tree += view.owned(Installation, installation)
        for item in view.owned(DeployItem, installation):
            deployer = item.status.deployer
            if item.status.health and deployer and deployer.identity in blind:
                state = "has only just started" if running[deployer.identity] else "is not running"
                return f'the deployer "{deployer.identity}" {state}'
    return ""


def _by_queries(
    view: View,
    fleet: Fleet,
    wave: Wave,
    subject: str,
    asked: list[_Asked],
    ready_since: datetime | None,
    record: Verification | None,
    now: datetime,
) -> Verdict:
    start = ready_since + parse_duration(wave.verify_delay) if ready_since else now
    if now < start:
        return _soaking(fleet, wave, _end_of_soak(wave, start), start, None)
    latest, is_due = record, False
    if times := _due_times(wave, record, now):
        request = Measure(fleet.key, subject, record, tuple(entry.query for entry in asked), times)
        samples: Sequence[Sample] = view.request(request)
        for sample in samples:
            if not latest or not latest.failed:
                latest = _after(latest, subject, asked, sample)
        is_due = len(samples) >= _SAMPLES_PER_WRITE or len(samples) < len(times)
    assert latest
    return _verdict_on(fleet, wave, latest, latest if is_due or _is_news(record, latest) else record)


def _verdict_on(fleet: Fleet, wave: Wave, latest: Verification, stored: Verification | None) -> Verdict:
    if latest.failed:
        detail = f'wave "{wave.name}" has failed its verification: {latest.message}'
        advice = f"To verify it again, run: {command(fleet.key.namespace, 'reconcile', fleet.argument)}"
        outcome = outcome_of(fleet, Phase.FAILED, Reason.VERIFICATION_FAILED, detail, next_action=advice)
        return Verdict("Failed", record=latest, outcome=outcome)
    next_time = latest.checked + _interval(wave)
    if not latest.since:
        lasts = latest.checked - (latest.unknown_since or latest.checked) >= _FAILED_WITHOUT_RESULT_AFTER
        return Verdict("Soaking", None, next_time, stored, _unknown(fleet, wave, latest.message, lasts))
    end = _end_of_soak(wave, latest.since)
    if latest.checked >= end:
        return Verdict("Done", record=latest)
    return _soaking(fleet, wave, end, min(next_time, end), stored)


def _soaking(
    fleet: Fleet, wave: Wave, end: datetime, requeue_at: datetime, record: Verification | None
) -> Verdict:
    detail = f'wave "{wave.name}" soaks until {end:%Y-%m-%dT%H:%M:%S%z}'
    outcome = outcome_of(fleet, Phase.PROGRESSING, Reason.SOAKING, detail)
    return Verdict("Soaking", end, requeue_at, record, outcome)


def _unknown(fleet: Fleet, wave: Wave, problem: str, lasts: bool) -> Outcome:
    detail = f'wave "{wave.name}" cannot be verified, and soaks afresh once it can: {problem}'
    if lasts:
        return outcome_of(fleet, Phase.FAILED, Reason.VERIFICATION_FAILED, detail, code=Reason.UNKNOWN)
    return outcome_of(fleet, Phase.PROGRESSING, Reason.SOAKING, detail, code=Reason.UNKNOWN)


def _soak(wave: Wave) -> timedelta:
    return parse_duration(wave.soak)


def _end_of_soak(wave: Wave, start: datetime) -> datetime:
    # Stored times are rounded down, which must not shorten a soak.
    return start + _soak(wave) + _SECOND if _soak(wave) else start


def _interval(wave: Wave) -> timedelta:
    default = min(_soak(wave) / 10 or _LONGEST_DEFAULT_INTERVAL / 3, _LONGEST_DEFAULT_INTERVAL)
    interval = parse_duration(wave.verify_interval or "0") or default
    return max(interval // _SECOND, 1) * _SECOND


def _asked(wave: Wave, members: Sequence[RosterMember]) -> list[_Asked]:
    asked, fields = list[_Asked](), [member.fields for member in members]
    for check in wave.verify:
        given = check.prometheus
        with located(f'check "{check.name}"'):
            for text, member in queries_for(given.query, fields):
                if len(asked) == _MOST_QUERIES:
                    raise BadInput(f"a wave may have at most {_MOST_QUERIES:,} different queries")
                asked.append(_Asked(check, member, Query(given.secret_ref.name, given.plain_http, text)))
    return asked


def _due_times(wave: Wave, record: Verification | None, now: datetime) -> tuple[datetime, ...]:
    """Returns the next times for which the queries must be evaluated, up to now."""
    if not record:
        return (now,)
    if record.failed:
        return ()
    interval = _interval(wave)
    steps = (now - record.checked) // interval
    if not record.since:
        return (record.checked + steps * interval,) if steps > 0 else ()
    end = _end_of_soak(wave, record.since)
    regular = (record.checked + step * interval for step in range(1, min(steps, _SAMPLES_PER_WRITE) + 1))
    times = [time for time in regular if time < end]
    # However late the controller comes, the last word is about the present.
    last = [now] if record.checked < end <= now else []
    return (*times, *last)[:_SAMPLES_PER_WRITE]


def _is_news(stored: Verification | None, latest: Verification) -> bool:
    """Values that stay in their ranges are no reason for a write, and nor is a problem that stays."""
    if not stored or stored.since != latest.since:
        return True
    return not latest.since and stored.message != latest.message


def _after(before: Verification | None, subject: str, asked: list[_Asked], sample: Sample) -> Verification:
    results = list(zip(asked, sample.readings, strict=True))
    violations = [found for entry, reading in results if (found := _violation(entry, reading))]
    problems = [f"{entry.name}: {reading.problem}" for entry, reading in results if reading.problem]
    record = Verification(subject=subject, checked=sample.time, failed=bool(violations))
    if violations:
        return record.replace(message=shortened(violations[0], _LONGEST_MESSAGE))
    if problems:
        began = before.unknown_since if before and before.unknown_since else sample.time
        return record.replace(unknown_since=began, message=shortened(problems[0], _LONGEST_MESSAGE))
    since = before.since if before and before.since else sample.time
    return record.replace(since=since, message=_summary(results))


def _violation(entry: _Asked, reading: Reading) -> str:
    given, lowest, highest = entry.check.prometheus, reading.lowest, reading.highest
    if highest and given.max is not None and highest.value > given.max:
        found, bound, side = highest, given.max, "above the maximum"
    elif lowest and given.min is not None and lowest.value < given.min:
        found, bound, side = lowest, given.min, "below the minimum"
    else:
        return ""
    series = f" for {found.series}" if found.series else ""
    return f"{entry.name} measured {_number(found.value)}{series}, which is {side} of {_number(bound)}"


def _summary(results: list[tuple[_Asked, Reading]]) -> str:
    values: dict[str, list[float]] = {}
    for entry, reading in results:
        found = (extreme.value for extreme in (reading.lowest, reading.highest) if extreme)
        values.setdefault(entry.check.name, []).extend(found)
    ranges = {name: dict.fromkeys(map(_number, (min(found), max(found)))) for name, found in values.items()}
    return ", ".join(f"{name} {' to '.join(ends)}" for name, ends in ranges.items())


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
