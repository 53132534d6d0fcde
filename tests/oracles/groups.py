"""Grouping events in plain Python."""

from datetime import UTC, datetime


def sessions(events, gap=None):
    """From `(group, item, second)` in input order: each session's events, by the id that it gets."""
    by_group, found = {}, {}
    for group, item, second in events:
        by_group.setdefault(group, []).append((item, second))
    for group, rows in by_group.items():
        last = None
        for item, second in sorted(rows, key=lambda row: row[1]):
            if last is None or (gap and second - last > gap):
                start = datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%S")
                session = found[f"{group}@{start}" if gap else group] = []
            session.append((item, second))
            last = second
    return found
