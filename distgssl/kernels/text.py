"""Splitting delimited text into fields. Every text ends in a line break and `bits.WINDOW` spare bytes."""

import numpy as np

from distgssl.base.types import Array
from distgssl.kernels.bits import matches, trailing_zeros, up_to, word
from distgssl.kernels.jit import inlined, kernel

TAB, LF, CR, SPACE, QUOTE, HASH, PERCENT, ZERO = b'\t\n\r "#%0'
BANG, QUERY, SLASH, A, Z = b"!?/AZ"
MAX_LINE = 1 << 20
MAX_ID = 1 << 16
MAX_DIGITS = 18
MISSING, EXTRA, LONG_LINE, LONG_ID, BROKEN, FAILED_CELL, SPANS = range(1, 8)
U = np.uint64


@inlined
def _find(text: Array, at: int, a: int, b: int) -> int:
    """Return the first position that holds `a`, `b` or a line break."""
    while True:
        found = matches(text, at, a) | matches(text, at, b) | matches(text, at, LF) | matches(text, at, CR)
        if found:
            return at + trailing_zeros(found)
        at += 32


@inlined
def _skip_blanks(text: Array, at: int, delimiter: int) -> int:
    while True:
        c = text[U(at)]
        if c == SPACE or (c == TAB and delimiter != TAB):
            at += 1
        elif c == 0xC2 and text[U(at + 1)] == 0xA0:  # no-break space
            at += 2
        else:
            return at


@inlined
def _trim(text: Array, start: int, end: int) -> int:
    while end > start:
        c = text[U(end - 1)]
        if (c == SPACE) | (c == TAB):
            end -= 1
        elif c == 0xA0 and end - 1 > start and text[U(end - 2)] == 0xC2:
            end -= 2
        else:
            break
    return end


@inlined
def _next_line(text: Array, at: int, stop: int) -> int:
    return at + 2 if text[U(at)] == CR and at + 1 < stop and text[U(at + 1)] == LF else at + 1


@inlined
def _closing_quote(text: Array, at: int, stop: int) -> tuple[int, int]:
    """Return the position of the quote that closes the field (`stop` if none) and the line breaks passed."""
    breaks = 0
    while at < stop:
        at = _find(text, at, QUOTE, QUOTE)
        if text[at] != QUOTE:
            breaks += 1
            at = _next_line(text, at, stop)
        elif text[at + 1] == QUOTE:
            at += 2
        else:
            return at, breaks
    return stop, breaks


@inlined
def _same(text: Array, start: int, end: int, other: Array) -> bool:
    if end - start != len(other):
        return False
    i = 0
    while i < len(other) and text[start + i] == other[i]:
        i += 1
    return i == len(other)


@inlined
def _is_failed_cell(text: Array, at: int, delimiter: int) -> bool:
    end = _find(text, at, delimiter, TAB)
    ending = text[end - 1] == BANG or text[end - 1] == QUERY or (text[end - 1] == A and text[end - 2] == SLASH)
    return 4 <= end - at <= 8 and A <= text[at + 1] <= Z and ending and text[end] == delimiter


@inlined
def _plain_row(text: Array, at: int, delimiter: int, slots: Array, row: int, starts: Array, ends: Array) -> int:
    """Split a short line that holds no blank, quote or mark, as most do. Returns where it ends, or -1 for any other."""
    stops, start, end = up_to(text, at, PERCENT) | matches(text, at, delimiter), at, at
    for field in range(len(slots)):
        if not stops or (field and text[U(end)] != delimiter):
            return -1
        end = at + trailing_zeros(stops)
        if end == start:
            return -1
        if slots[field] >= 0:
            starts[U(slots[field]), U(row)], ends[U(slots[field]), U(row)] = start, end
        stops, start = stops & (stops - U(1)), end + 1
    return end if (text[U(end)] == LF) | (text[U(end)] == CR) else -1


@kernel
def tokenize(
    text: Array,
    at: int,
    stop: int,
    line: int,
    delimiter: int,
    quote: int,
    slots: Array,
    required: int,
    least: int,
    header: Array,
    numeric: bool,
    more: bool,
    starts: Array,
    ends: Array,
    lines: Array,
    faults: Array,
    extents: Array,
) -> tuple[int, int, int]:
    """Find the wanted fields of each row, until the text or the output ends.

    Field i goes to ``starts[slots[i]]`` unless that slot is negative, and the first `required` slots need a value.
    A row needs `least` fields, and has at most ``len(slots)``. A `delimiter` of space means any run of blanks, and a
    negative `quote` no quoting. `numeric` says that ids are numbers, so that ``#`` and ``%`` always open comments.
    `more` says that text follows `stop`, which an open quote may run into. Rows equal to `header` are passed over.
    ``faults[row]`` is zero, what is wrong with the row, or `SPANS` if it only runs over several lines; unless it is
    zero, ``extents[row]`` is the row's start and end. Doubled quotes are undone in place. Returns the rows found, and
    the next position and line number.
    """
    rows = 0
    second = TAB if delimiter == SPACE else delimiter
    wanted = starts.shape[0]
    while at < stop and rows < len(lines):
        end = _plain_row(text, at, delimiter, slots, rows, starts, ends)
        if end >= 0 and not _same(text, at, end, header):
            faults[U(rows)], lines[U(rows)] = 0, line
            rows, line, at = rows + 1, line + 1, _next_line(text, end, stop)
            continue
        if text[U(at)] == 0xEF and text[at + 1] == 0xBB and text[at + 2] == 0xBF:  # from files that were joined
            at += 3
        begin, first_line = at, line
        at = _skip_blanks(text, at, delimiter)
        c = text[U(at)]
        marked = (c == HASH) | (c == PERCENT)
        # Among numbers, #N/A and its like are a spreadsheet's failed cells, not comments.
        failed = numeric and c == HASH and _is_failed_cell(text, at, delimiter)
        if marked and not failed:
            after = text[at + 1]
            if numeric | (after == SPACE) | (after == c) | (after == LF) | (after == CR):
                at = _next_line(text, _find(text, at, LF, LF), stop)
                line += 1
                continue
        field = filled = found = fault = quoted = 0
        for slot in range(required, wanted):
            starts[slot, rows] = ends[slot, rows] = begin
        while True:
            slot = slots[U(field)] if field < len(slots) else -1
            start, end = at, -1
            if text[U(at)] == quote:
                close, breaks = _closing_quote(text, at + 1, stop)
                if close == stop and more and slot < 0 and stop - begin <= MAX_LINE:
                    return rows, begin, first_line
                if close < stop:
                    past = _skip_blanks(text, close + 1, delimiter)
                    c = text[past]
                    if (c == delimiter) | (c == LF) | (c == CR) | ((delimiter == SPACE) & (past > close + 1)):
                        start, end, at = at + 1, close, close + 1 if delimiter == SPACE else past
                        line += breaks
                        if slot >= 0:
                            quoted |= 1 << (slot & 31)
                            fault = BROKEN if breaks else fault
            if end < 0:
                at = _find(text, at, delimiter, second)
                end = _trim(text, start, at)
            field += 1
            if end > start:
                filled = field
                if slot >= 0:
                    found += slot < required
                    starts[U(slot), U(rows)], ends[U(slot), U(rows)] = start, end
                    fault = LONG_ID if end - start > MAX_ID else fault
            c = text[U(at)]
            if (c == LF) | (c == CR):
                break
            at = _skip_blanks(text, at + 1, delimiter)
        repeated = len(header) > 0 and _same(text, begin, at, header)
        if at - begin > MAX_LINE:
            fault = LONG_LINE
        elif filled > len(slots):
            fault = EXTRA
        elif found < required or field < least:
            fault = MISSING
        extents[rows, 0], extents[rows, 1] = begin, at
        at = _next_line(text, at, stop)
        line += 1
        fault = FAILED_CELL if failed else fault
        marked &= not failed
        if filled == 0 or repeated or (marked & ((fault == MISSING) | (fault == EXTRA))):
            continue
        if quoted and not fault:
            for slot in range(wanted):
                if quoted >> (slot & 31) & 1:
                    read = write = starts[slot, rows]
                    while read < ends[slot, rows]:
                        text[write] = text[read]
                        read += 2 if text[read] == QUOTE else 1
                        write += 1
                    ends[slot, rows] = write
        faults[U(rows)], lines[U(rows)] = SPANS if line > first_line + 1 and not fault else fault, first_line
        rows += 1
    return rows, at, line


@kernel
def tokenize_lists(text: Array, stop: int, line: int, starts: Array, ends: Array, lines: Array) -> tuple[int, int]:
    """Pair each line's first word with every word on it, itself first. Returns the pairs and the next line."""
    at = rows = 0
    while at < stop:
        at = _skip_blanks(text, at, SPACE)
        first = rows
        if (text[at] == HASH) | (text[at] == PERCENT):
            at = _find(text, at, LF, LF)
        while text[at] != LF and text[at] != CR:
            starts[1, rows] = at
            ends[1, rows] = at = _find(text, at, SPACE, TAB)
            starts[0, rows], ends[0, rows], lines[rows] = starts[1, first], ends[1, first], line
            rows += 1
            at = _skip_blanks(text, at, SPACE)
        at = _next_line(text, at, stop)
        line += 1
    return rows, line


@kernel
def integers(text: Array, starts: Array, ends: Array, out: Array) -> int:
    """Read canonical decimals, which print back as typed. Returns the first row that is not one, or -1."""
    for row in range(len(out)):
        at, end = starts[row], ends[row]
        if end - at > MAX_DIGITS or (text[U(at)] == ZERO and end - at > 1):
            return row
        value = U(0)
        count = ((end - at - 1) & 7) + 1
        while at < end:
            # Up to eight digits at once: shift out what follows them, then add neighbours pairwise.
            digits = (word(text, at) ^ U(0x3030303030303030)) << U(64 - 8 * count)
            if (digits | (digits + U(0x0606060606060606))) & U(0xF0F0F0F0F0F0F0F0):
                return row
            digits = (digits * U(10) + (digits >> U(8))) & U(0x00FF00FF00FF00FF)
            digits = (digits * U(100) + (digits >> U(16))) & U(0x0000FFFF0000FFFF)
            value = value * U(10**8) + ((digits * U(10000) + (digits >> U(32))) & U(0xFFFFFFFF))
            at += count
            count = 8
        out[row] = value
    return -1
