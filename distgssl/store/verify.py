"""Reading a whole generation to find damage."""

from distgssl.base.errors import StoreError
from distgssl.base.tasks import Tasks
from distgssl.store.arrays import check_metadata
from distgssl.store.snapshot import Snapshot


def _damage(item: tuple[int, list[str]], snapshot: Snapshot) -> list[str]:
    found = []
    for name in item[1]:
        try:
            snapshot.array(item[0], name)
            check_metadata(snapshot.location, snapshot.partitions[item[0]].arrays[name])
        except StoreError as error:
            found.append(str(error))
    return found


def find_damage(snapshot: Snapshot, seen: set[str], tasks: Tasks) -> list[str]:
    """Describe every array that does not hold what the manifest recorded. Skips and adds to the paths in `seen`."""
    items = []
    for p, part in enumerate(snapshot.partitions):
        items.append((p, [name for name, stored in part.arrays.items() if stored.path not in seen]))
        seen.update(stored.path for stored in part.arrays.values())
    return [message for messages in tasks.map("verifying", _damage, items, snapshot) for message in messages]
