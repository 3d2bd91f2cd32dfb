"""Dates and durations as people write them, read as seconds.

Each reader raises ValueError for text that is not of its kind.
"""

import datetime as dt
import re
from functools import lru_cache

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
LONGEST = 64  # characters in a date or duration

_EPOCH = dt.datetime(1970, 1, 1)
_DAY = 86400
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_UNITS = {
    name: seconds
    for seconds, names in {
        7 * _DAY: "w wk wks week weeks",
        _DAY: "d day days",
        3600: "h hr hrs hour hours",
        60: "m min mins minute minutes",
        1: "s sec secs second seconds",
        1e-3: "ms millisecond milliseconds",
    }.items()
    for name in names.split()
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_CLOCK = re.compile(
    r"(?<![\d:])(\d\d?)(?::(\d\d)(?::(\d\d(?:[.,]\d+)?))?|(?= ?[ap]\.?m))"
    r" ?(?:([ap])\.?m\.?)? ?(?:z|utc|gmt)? ?(?:([+-])(\d\d):?(\d\d)?)?"
)
_DECORATION = re.compile(
    r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b"
    r"|\b(?:of|at|the)\b|(?<=\d)(?:st|nd|rd|th|t)\b"
)
_DIGITS_ONLY = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})")
_MONTH_ONLY = re.compile(r"((?:19|20)\d\d)[-/](\d\d)|(\d\d?)[-/]((?:19|20)\d\d)")
_STOPWATCH = re.compile(r"(?:(-?\d+) days?,? )?([-+]?)(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?")
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+)(?:,? and |, | |)")
_ISO_DURATION = re.compile(r"p(?=.*\d)((?:[\d.]+[wd])*)(?:t((?:[\d.]+[hms])+))?")


class AmbiguousDate(ValueError):
    """Text that is one date or another, depending on the order of day, month and year."""


def date_seconds(text: str, orders: tuple[str, ...]) -> float:
    """Seconds since 1970 in UTC. A date in digits must mean the same in all `orders` that fit."""
    found = date_readings(text)
    if isinstance(found, float):
        return found
    fitting = {order: found[order] for order in orders if order in found}
    if not fitting:
        raise ValueError(text)
    if len(set(fitting.values())) > 1:
        raise AmbiguousDate(" or ".join(f"{order!r} ({ORDERS[order]})" for order in fitting))
    return next(iter(fitting.values()))


def date_readings(text: str) -> float | dict[str, float]:
    """Seconds since 1970; by order of day, month and year where the spelling leaves that open."""
    if _ISO.match(text):
        try:
            moment = dt.datetime.fromisoformat(text)
        except ValueError:
            pass
        else:
            return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
    if len(text) > LONGEST:
        raise ValueError(text)
    text, seconds = text.lower(), 0.0
    if clock := _CLOCK.search(text):
        text, seconds = f"{text[: clock.start()]} {text[clock.end() :]}", _time_of_day(clock)
    day = _day(text)
    if isinstance(day, dict):
        return {order: start + seconds for order, start in day.items()}
    return day + seconds


@lru_cache(4096)  # timestamps share few days
def _day(text: str) -> float | dict[str, float]:
    text = _DECORATION.sub(" ", text).strip(" ,")
    if match := _MONTH_ONLY.fullmatch(text):
        return _midnight(match[1] or match[4], match[2] or match[3], "1")
    if match := _DIGITS_ONLY.fullmatch(text):
        return _day_in_digits(*match.groups())
    match re.split(r"[-/., ]+|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)", text):
        case [month, year] if month in _MONTHS and len(year) == 4:
            return _midnight(year, _MONTHS[month], "1")
        case [year, month, day] if month in _MONTHS and len(year) == 4:
            return _midnight(year, _MONTHS[month], day)
        case [day, month, year] if month in _MONTHS:
            return _midnight(year, _MONTHS[month], day)
        case [month, day, year] if month in _MONTHS:
            return _midnight(year, _MONTHS[month], day)
    raise ValueError(text)


def _day_in_digits(first: str, mark: str, second: str, third: str) -> float | dict[str, float]:
    if len(first) == 4:
        return _midnight(first, second, third)
    is_short = len(third) != 4
    if mark == "." and is_short and len(first + second) < 4:
        raise ValueError("a version number")
    parts = {"dmy": (third, second, first), "mdy": (third, first, second)}
    if is_short:
        parts["ymd"] = (first, second, third)
    readings = {}
    for order, (year, month, day) in parts.items():
        try:
            readings[order] = _midnight(year, month, day)
        except ValueError:
            continue
    if not readings:
        raise ValueError("no such day")
    return readings


def usual_orders(text: str) -> tuple[str, ...]:
    """The orders in common use with a date's separator."""
    match = _DIGITS_ONLY.search(text)
    return {".": ("dmy",), "/": ("dmy", "mdy")}.get(match[2] if match else "", tuple(ORDERS))


def _midnight(year: str, month: str | int, day: str) -> float:
    if len(year) not in (2, 4):
        raise ValueError(year)
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # as POSIX has it
    return (dt.datetime(century + int(year), int(month), int(day)) - _EPOCH).total_seconds()


def _time_of_day(clock: re.Match[str]) -> float:
    hour, minute, second, half, sign, zone_hours, zone_minutes = clock.groups("0")
    hours, seconds = int(hour), float(second.replace(",", "."))
    if hours > (24 if half == "0" else 12) or int(minute) > 59 or seconds >= 61:
        raise ValueError(clock[0])
    if half != "0":
        hours = hours % 12 + 12 * (half == "p")
    zone = (int(zone_hours) * 60 + int(zone_minutes)) * (-60 if sign == "-" else 60)
    return hours * 3600 + int(minute) * 60 + seconds - zone


def is_time_of_day(text: str) -> bool:
    """Whether `text` has AM or PM."""
    clock = _CLOCK.fullmatch(text.lower())
    return bool(clock and clock[4])


def duration_seconds(text: str, is_clock: bool) -> float:
    """Seconds. "4:23" is minutes and seconds, or hours and minutes with `is_clock`."""
    if len(text) > LONGEST:
        raise ValueError(text)
    text = text.lower()
    if match := _STOPWATCH.fullmatch(text):
        days, sign, first, second, third, fraction = match.groups()
        seconds: float = int(first) * 60 + int(second)
        if third or days or (is_clock and not fraction):
            seconds = seconds * 60 + int(third or 0)
        seconds += float(f"0.{fraction[1:]}") if fraction else 0
        return int(days or 0) * _DAY + (-seconds if sign == "-" else seconds)
    if clock := _CLOCK.fullmatch(text):
        return _time_of_day(clock)
    sign, text = (-1, text[1:]) if text.startswith("-") else (1, text)
    if match := _ISO_DURATION.fullmatch(text):
        text = "".join(match.groups(""))
    amounts = _AMOUNT.findall(text)
    if not amounts or _AMOUNT.sub("", text) or any(unit not in _UNITS for _, unit in amounts):
        raise ValueError(text)
    return sign * sum(float(amount) * _UNITS[unit] for amount, unit in amounts)
