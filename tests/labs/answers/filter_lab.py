"""A right answer to the filter lab."""

import math

from lsmkv.labs.given import hash_of


def positions(key, bits, hashes):
    return [hash_of(key, seed) % bits for seed in range(hashes)]


def set_bit(array, position):
    array[position // 8] |= 1 << position % 8


def get_bit(array, position):
    return array[position // 8] & 1 << position % 8 != 0


def choose_size(key_count, bits_per_key):
    return math.ceil(key_count * bits_per_key / 8), max(round(bits_per_key * math.log(2)), 1)


def build(keys, bits_per_key):
    size, hashes = choose_size(len(keys), bits_per_key)
    array = bytearray(size)
    for key in keys:
        for position in positions(key, 8 * size, hashes):
            set_bit(array, position)
    return bytes([hashes]) + bytes(array)


def may_contain(data, key):
    hashes, array = data[0], data[1:]
    return all(get_bit(array, position) for position in positions(key, 8 * len(array), hashes))
