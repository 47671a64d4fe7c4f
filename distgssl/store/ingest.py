"""From a source of edges to a generation: read, number, shuffle, sort."""

from distgssl.base.errors import InputError
from distgssl.base.location import Location
from distgssl.base.tasks import Tasks
from distgssl.formats.options import ReadOptions
from distgssl.formats.source import MAX_NODES, Source
from distgssl.store.blocks import build_blocks, shuffle
from distgssl.store.census import take_census
from distgssl.store.generations import Draft
from distgssl.store.layout import plan_layout
from distgssl.store.manifest import Generation
from distgssl.store.numbering import number_nodes, repeated_name
from distgssl.store.parse import parse


def build_generation(
    source: Source, options: ReadOptions, draft: Draft, folder: Location, tasks: Tasks, staging: Tasks
) -> tuple[Generation, list[str]]:
    """Write the arrays of `source` into `draft`, passing files between the stages through `folder`.

    The stages that write only to `folder` run on `staging`, which may record them.
    Also returns some ids whose accents are separate characters.
    """
    parsed = parse(source, folder, staging, options.skip_bad_rows)
    if not parsed.chunks:
        raise InputError(f"{source.name}: no edges found" + "".join(f"; {note}" for note in source.notes))
    integers = source.integers and not any("dictionary" in c.spill for c in parsed.chunks)
    numbering, chunks = number_nodes(parsed.chunks, folder, staging)
    if numbering.count > MAX_NODES:
        raise InputError(f"{source.name}: more nodes than the limit of {MAX_NODES:,}")
    if source.named and (name := repeated_name(chunks, numbering.count, folder, staging)):
        where = source.explain_twins(name) if source.explain_twins else ""
        raise InputError(f"the input gives one name to several ids or rows, such as {name!r}{where}")
    generation = Generation("integer" if integers else "text", source.directed, source.weighted, [])
    generation.group = source.group
    layout = plan_layout(chunks, numbering, source.directed, options.partitions, folder, staging)
    shuffled = shuffle(chunks, numbering, layout, generation, folder, staging)
    repeats = build_blocks(shuffled, layout, generation, source.repeats, draft, tasks)
    take_census(generation, draft, tasks)
    generation.duplicates, generation.zero_weights = repeats * (source.repeats == "sum"), parsed.zero_weights
    generation.bad_rows, generation.reverse_hosts = parsed.rejects.count, options.reverse_hosts
    return generation, parsed.decomposed
