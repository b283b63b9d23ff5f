"""Works out when a trigger next fires."""

from datetime import UTC, datetime, timedelta, tzinfo

from tower.factory.model import DAY, Trigger

_NEVER = 100 * 365 * DAY


class _LocalZone(tzinfo):
    """The system's time zone with its changes of offset. `datetime.astimezone` gives only a fixed offset."""

    def utcoffset(self, moment: datetime | None) -> timedelta | None:
        if moment is None:
            return None
        instant = moment.replace(tzinfo=None).timestamp()
        return moment.replace(tzinfo=UTC) - datetime.fromtimestamp(instant, UTC)

    def fromutc(self, moment: datetime) -> datetime:
        return datetime.fromtimestamp(moment.replace(tzinfo=UTC).timestamp()).replace(tzinfo=self)

    def dst(self, moment: datetime | None) -> None:
        return None

    def tzname(self, moment: datetime | None) -> None:
        return None


def next_tick(trigger: Trigger, after: float) -> float:
    if trigger.kind == "every":
        return after + trigger.every
    from cronsim import CronSim

    # In the hour that repeats when daylight saving ends, a fixed time may already have passed.
    ticks = (tick.timestamp() for tick in CronSim(trigger.cron, datetime.fromtimestamp(after, _LocalZone())))
    return next((tick for tick in ticks if tick > after), after + _NEVER)
