"""Mistakes that students make: an edit to the right answer, and the task that must catch it.

Each is (lab, task, words of the hint or the report, the right text, the wrong text).
"""

ALWAYS_YES = ("    hashes, array = data[0], data[1:]\n", "    return True\n")
SIZES = "max(round(bits_per_key * math.log(2)), 1)"
STOP = "    while is_sound(log, offset):\n"
SKIP = """    while offset + 13 <= len(log):
        if not is_sound(log, offset):
            offset = read_record(log, offset)[2]
            continue
"""
BLOCK = "    return dict(read_block(read_frame(table, start, end))).get(key)"
ALL_BLOCKS = """    blocks = [read_block(read_frame(table, *row[1:])) for row in index]
    return dict(sum(blocks, [])).get(key)"""
POP = "heapq.heappop(heap)"
COMPACT = "merge(runs) if has_older or row[1] is not None"
EARLY_DROP = "merge([[r for r in run if has_older or r[1] is not None] for run in runs])"
CHOOSE = "    merge = tiered(tree)\n"
UP_AND_DOWN = "    return Merge(tree.runs[-1:], 3 if tree.depth == 2 else 2)\n"
SHARE = "    memory = budget * sum(sizes)\n"
SHARES = "[base + extra_bits(size, largest) if size <= largest else 0.0 for size in sizes]"
CLAMPED = """    extra = [extra_bits(size, max(sizes)) for size in sizes]
    return [max(budget - mean_bits(sizes, extra) + each, 0) for each in extra]
"""

FILTER = [
    ("positions", "seeds 0, 1, 2", "hash_of(key, seed)", "hash((key, seed))"),
    ("positions", "seeds 0, 1, 2", "hash_of(key, seed)", "hash_of(key, 0)"),
    ("positions", "% bits", " % bits for", " for"),
    ("positions", "even if two", "[hash_of(key, seed) % bits for seed in range(hashes)]",
     "list({hash_of(key, seed) % bits: 0 for seed in range(hashes)})"),
    ("bits", "other bits must stay", "|= 1 <<", "= 1 <<"),
    ("bits", "must stay 1", "|= 1 <<", "^= 1 <<"),
    ("bits", "must stay 1", "|= 1 <<", "+= 1 <<"),
    ("bits", "bit p % 8", "|= 1 << position % 8", "|= 128 >> position % 8"),
    ("bits", "compare the result with 0", "% 8 != 0", "% 8 == 1"),
    ("choose_size", "Round up", "math.ceil(", "int("),
    ("choose_size", "in bytes", "bits_per_key / 8", "bits_per_key"),
    ("choose_size", "at least 1", SIZES, "round(bits_per_key * math.log(2))"),
    ("choose_size", "nearest", "max(round(", "max(int("),
    ("choose_size", "type int", "math.ceil(key_count * bits_per_key / 8)",
     "-(-key_count * bits_per_key // 8)"),
    ("build", "one byte for the number", "bytes([hashes]) + bytes(array)", "bytes(array)"),
    ("build", "one byte for the number", "bytes([hashes])", "bytes(hashes)"),
    ("build", "8 times", "key, 8 * size,", "key, size,"),
    ("build", "'bytes([6, 107])', got='bytes([6, 1])'", "key, 8 * size,", "key, size,"),
    ("build", "every key", "for key in keys:", "for key in keys[:1]:"),
    ("may_contain", "maybe too often", *ALWAYS_YES),
    ("may_contain", "false negative", ALWAYS_YES[0], "    return False\n"),
    ("may_contain", "may_contain(bytes([1, ", ALWAYS_YES[0], "    return False\n"),
    ("may_contain", "One 0 is enough", "all(", "any("),
    ("may_contain", "byte 0", "data[0], data[1:]", "7, data[1:]"),
    ("may_contain", "byte 0", "data[0], data[1:]", "data[0], data"),
]  # fmt: skip

LOG = [
    ("read_record", "lowest byte first", 'offset + 12], "little"', 'offset + 12], "big"'),
    ("read_record", "bytes 8 to 11", 'offset + 12], "little"', 'offset + 9], "little"'),
    ("read_record", "start of the log", ": end], end", ": end], end - offset"),
    ("is_sound", "ends before", "offset + 13 > len(log)", "False"),
    ("is_sound", "covers the length", "log[offset + 8 : end]", "log[offset + 13 : end]"),
    ("is_sound", "Compute its checksum", "return log[offset : offset + 8] ==",
     "return end <= len(log) or 0 =="),
    ("sound_records", "Stop at the first", STOP, SKIP),
    ("sound_records", "Start at HEADER_BYTES", "[], HEADER_BYTES", "[], 0"),
    ("replay", "Skip it", "kind != BATCH", "False"),
    ("replay", "go on after it", "continue", "break"),
    ("replay", "if it is there", "pairs.pop(key, None)", "del pairs[key]"),
    ("replay", "is a delete", "pairs.pop(key, None)", "pairs[key] = None"),
    ("replay", "empty value", "value is None", "not value"),
    ("replay", "later one replaces", "pairs[key] = value", "pairs.setdefault(key, value)"),
    ("is_damaged", "Only a greater", "synced > stop", "synced >= stop"),
    ("is_damaged", "only looks like", "if is_sound(log, found - 8):", "if found + 21 <= len(log):"),
    ("is_damaged", "Try all", "if synced > stop:\n                return True",
     "return synced > stop"),
    ("is_damaged", "torn tail", "    while (found :=",
     "    return stop < len(log)\n    while (found :="),
]  # fmt: skip

SSTABLE = [
    ("read_footer", "Skip 12", "FOOTER_BYTES + 12", "FOOTER_BYTES"),
    ("read_footer", "8 bytes each", '"<3Q"', '"<H6xH6xH"'),
    ("read_frame", "raise ValueError", 'raise ValueError("the checksum is wrong")', "pass"),
    ("read_frame", "last 9", "return table[start : end - 9]", "return table[start : end - 8]"),
    ("read_frame", "offset where", "end - 8], start)", "end - 8], 20)"),
    ("read_block", "keys come first", "pieces[: count // 2], pieces[count // 2 :]",
     "pieces[::2], pieces[1::2]"),
    ("read_block", "Read all four", 'int.from_bytes(block[:4], "little")', "block[0]"),
    ("read_index", "one before it ends", "        start = end\n", ""),
    ("read_index", "HEADER_BYTES", "[], HEADER_BYTES", "[], 0"),
    ("find", "last of its block", "import bisect_left", "import bisect_right as bisect_left"),
    ("find", "greater than every", "number == len(index)", "False"),
    ("find", "Read no other", BLOCK, ALL_BLOCKS),
    ("find", "with read_frame", "dict(read_block(read_frame(table, start, end)))",
     "dict(read_block(table[start : end - 9]))"),
]  # fmt: skip

MERGE = [
    ("merge_two", "go on with the others", "rows + newer[i:] + older[j:]", "rows"),
    ("merge_two", "each key once", "j += older[j][0] == newer[i][0]", "pass"),
    ("merge_two", "newer run wins", "rows.append(newer[i])",
     "rows.append(dict(older).get(newer[i][0]) and older[j - 1] or newer[i])"),
    ("merge", "each key once", "last is None or key != last", "True"),
    ("merge", "a key can be 0", "last = None", "last = 0"),
    ("merge", "may be empty", "next(iterators[age], None)", "next(iterators[age])"),
    ("merge", "number of the run", POP, "(heap.sort(key=lambda t: (t[0], t[2])), heap.pop(0))[1]"),
    ("merge", "newer run wins", POP, "(heap.sort(key=lambda t: (t[0], -t[1])), heap.pop(0))[1]"),
    ("merge", "Keep tombstones", "yield key, value", "yield from [(key, value)] * bool(value)"),
    ("lazy", "read everything", "iter(run) for", "iter(list(run)) for"),
    ("lazy", "now an iterator", "iter(run) for", "iter(run[:]) for"),
    ("heap", "look at every run", POP, "heap.pop(min(range(len(heap)), key=heap.__getitem__))"),
    ("compact", "would come back", "has_older or ", ""),
    ("compact", "can go", " if has_older or row[1] is not None", ""),
    ("compact", "Drop it after the merge", COMPACT, EARLY_DROP),
    ("compact", "empty value", "row[1] is not None", "row[1]"),
]  # fmt: skip

POLICY = [
    ("level_bytes", "tree.level(level)", "for run in tree.level(level)", "for run in tree.runs"),
    ("merge_everything", "nothing to merge", "len(tree.runs) > 1", "tree.runs"),
    ("merge_everything", "newer data above older", "Merge(tree.runs, max",
     "Merge(tree.runs[::2] if len(tree.runs) > 2 else tree.runs, max"),
    ("merge_everything", "Merge or None, not tuple", "Merge(tree.runs, max", "(tree.runs, max"),
    ("tiered", "RATIO runs or more", "level(level)) >= RATIO", "level(level)) > RATIO"),
    ("tiered", "RATIO runs or more", "level(level)) >= RATIO", "level(level)) == RATIO"),
    ("tiered", "including tree.depth", "depth + 1):\n        if len", "depth):\n        if len"),
    ("tiered", "next level", "Merge(tree.level(level), level + 1)",
     "Merge(tree.level(level), level)"),
    ("leveled", "left with one run", "tree.level(level) + tree.level(level + 1)",
     "tree.level(level)"),
    ("leveled", "Merge([tree.runs[0:1], ()], 3), which",
     "tree.level(level) + tree.level(level + 1)", "[tree.level(level), tree.level(level + 1)]"),
    ("leveled", "1,600 bytes", "RATIO ** (level + 1)", "RATIO ** level"),
    ("leveled", "whatever their size", "if level == 0:", "if False:"),
    ("leveled", "and not 100", "tree.memtable_bytes", "100"),
    ("choose", "Too many runs", CHOOSE, "    return tiered(tree)\n"),
    ("choose", "move it down", "merge is None and is_full(tree, tree.depth)", "False"),
    ("choose", "never grew past level 1", "merge is None and is_full(tree, tree.depth)", "False"),
    ("choose", "Too much writing. Try lazy", CHOOSE, "    return leveled(tree)\n"),
    ("choose", "Too many runs. Try lazy", CHOOSE, "    return None\n"),
    ("choose", "Merge(tree.runs[0], 1), which", CHOOSE, "    return Merge(tree.runs[0], 1)\n"),
    ("choose", "Merge([run], level)", CHOOSE, "    return Merge(tree.runs[0], 1)\n"),
    ("choose", "come to rest", CHOOSE, UP_AND_DOWN),
]  # fmt: skip

MONKEY = [
    ("error_rate", "negative", "exp(-C", "exp(C"),
    ("error_rate", "power", "math.exp(-C * bits_per_key)", "2 ** (-C * bits_per_key)"),
    ("costs", "Add up", "sum(map(error_rate, bits))", "sum(map(error_rate, bits)) / len(bits)"),
    ("costs", "size times its bits", "sum(size * each for",
     "sum(sum(sizes) * each / len(bits) for"),
    ("extra_bits", "natural logarithm", "math.log(largest", "math.log2(largest"),
    ("extra_bits", "natural logarithm", "largest / size", "size / largest"),
    ("share", "in proportion", SHARE, "    return [budget] * len(sizes)\n"),
    ("share", "must use just that", "[base + extra_bits", "[budget + extra_bits"),
    ("share", "order of sizes", SHARES, "dict(zip(sizes, sizes))"),
    ("tight", "fewer than 0", "if base >= 0:", "if True:"),
    ("tight", "leaves all of it", SHARE, CLAMPED),
    ("tight", "Repeat", "if base >= 0:", "if base >= 0 or len(kept) < len(sizes):"),
]  # fmt: skip

BY_LAB = {
    "filter": FILTER,
    "log": LOG,
    "sstable": SSTABLE,
    "merge": MERGE,
    "policy": POLICY,
    "monkey": MONKEY,
}
MISTAKES = [(lab, *mistake) for lab, mistakes in BY_LAB.items() for mistake in mistakes]
