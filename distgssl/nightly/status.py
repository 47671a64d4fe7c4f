"""What ``reindex --status`` says."""

from dataclasses import asdict
from typing import Any

from distgssl.nightly import lease
from distgssl.nightly.inbox import Pending
from distgssl.nightly.output import Output, Record


def describe(
    output: Output, current: Record | None, pending: Pending, changed: bool, problem: str | None
) -> dict[str, Any]:
    """Say what is published, pending, waiting, held back, failed or running.

    `changed` says that the store, labels or options are not the published ones, and `problem` what would stop a run.
    """
    held, last, names = output.read("held"), lease.latest(output.locks)[1], [night.name for night in pending.nights]
    running, (failures, failure) = last.holder if last.is_alive else None, last.failed()
    missing = output.missing(current) if current else []
    states = {
        "running": running,
        "failed": failure or problem,
        "held back": held,
        "pending": names or changed or missing,
        "waiting": pending.waiting,
        "up to date": current,
        "empty": True,
    }
    state = next(name for name, applies in states.items() if applies)
    lines = {
        "state": state,
        "published": current
        and f"{current.folder} at {current.published}: {current.nodes:,} nodes, {current.edges:,} edges",
        "missing": ", ".join(missing),
        "pending": ", ".join(names) or (changed and not held and "the store, labels or options changed"),
        "waiting to be complete": ", ".join(pending.waiting) + f" (for {pending.awaited})" * bool(pending.waiting),
        "held back": held and f"{held.folder}: {'; '.join(held.reasons)}",
        "last failure": failure and f"{failure} ({failures} in a row)",
        "in the way of the next run": problem,
        "running": running,
    }
    return {
        "state": state,
        "published": current and asdict(current),
        "pending": names,
        "waiting": pending.waiting,
        "held": held and asdict(held),
        "last_failure": failure,
        "failures": failures,
        "problem": problem,
        "running": running,
        "summary": [f"{name}: {value}" for name, value in lines.items() if value],
    }
