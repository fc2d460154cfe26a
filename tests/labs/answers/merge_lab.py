"""A right answer to the merge lab."""

import heapq


def merge_two(newer, older):
    rows, i, j = [], 0, 0
    while i < len(newer) and j < len(older):
        if older[j][0] < newer[i][0]:
            rows.append(older[j])
            j += 1
        else:
            j += older[j][0] == newer[i][0]
            rows.append(newer[i])
            i += 1
    return rows + newer[i:] + older[j:]


def merge(runs):
    iterators, heap = [iter(run) for run in runs], []

    def advance(age):
        row = next(iterators[age], None)
        if row is not None:
            heapq.heappush(heap, (row[0], age, row[1]))

    for age in range(len(runs)):
        advance(age)
    last = None
    while heap:
        key, age, value = heapq.heappop(heap)
        if last is None or key != last:
            yield key, value
        last = key
        advance(age)


def compact(runs, has_older):
    return (row for row in merge(runs) if has_older or row[1] is not None)
