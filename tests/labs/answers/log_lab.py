"""A right answer to the log lab."""

from lsmkv.labs.given import record_checksum, writes_in

HEADER_BYTES = 36
BATCH, SYNC_MARK = 1, 2


def read_record(log, offset):
    end = offset + 13 + int.from_bytes(log[offset + 8 : offset + 12], "little")
    return log[offset + 12], log[offset + 13 : end], end


def is_sound(log, offset):
    if offset + 13 > len(log):
        return False
    end = read_record(log, offset)[2]
    return log[offset : offset + 8] == record_checksum(log, offset, log[offset + 8 : end])


def sound_records(log):
    records, offset = [], HEADER_BYTES
    while is_sound(log, offset):
        records.append(read_record(log, offset))
        offset = records[-1][2]
    return records


def replay(log):
    pairs = {}
    for kind, payload, _ in sound_records(log):
        if kind != BATCH:
            continue
        for key, value in writes_in(payload):
            if value is None:
                pairs.pop(key, None)
            else:
                pairs[key] = value
    return pairs


def is_damaged(log):
    records = sound_records(log)
    found = stop = records[-1][2] if records else HEADER_BYTES
    while (found := log.find(b"\x10\0\0\0\2", found + 1)) >= 0:
        if is_sound(log, found - 8):
            synced = int.from_bytes(read_record(log, found - 8)[1][8:], "little")
            if synced > stop:
                return True
    return False
