"""Crashes, failing disks and random work, under each filter and under one that errs at random."""

from contextlib import suppress
from random import Random

import pytest
from trials.simulation import Simulation, failing_at_random
from user_filters import Checksums, Erratic

import lsmkv

pytestmark = pytest.mark.twins


class UnderFilter(Simulation):
    """Crashed copies are opened with no option, so also without a user's object."""

    def __init__(self, seed, chosen):
        self.chosen = chosen
        super().__init__(seed, failing_at_random(seed))

    def random_settings(self):
        prefix_filter = self.random.randrange(3)
        return {**super().random_settings(), "filter": self.chosen, "prefix_filter": prefix_filter}


class UnderErraticFilter(UnderFilter):
    def attempt(self, work):
        try:
            return super().attempt(work)
        except lsmkv.PluginError:
            self.counts["raised"] += 1
            self.counts["refused steps"] += 1
            return False

    def read(self, allowed):
        while True:
            with suppress(lsmkv.PluginError):
                return super().read(allowed)

    def finish(self):
        self.chosen.build_share = self.chosen.ask_share = 0
        super().finish()


@pytest.mark.parametrize(
    ("seed", "chosen"), [(11, "fuse"), (12, Checksums())], ids=["fuse", "user"]
)
def test_a_power_cut_keeps_the_promises_under_each_filter(seed, chosen):
    assert UnderFilter(seed, chosen).run(60)["power cuts"] > 60


@pytest.mark.parametrize(
    "seed", [2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 9))]
)
def test_a_power_cut_keeps_the_promises_under_an_erratic_filter(seed):
    assert UnderErraticFilter(seed, Erratic(seed, 0.5, 0.01)).run(100)["refused steps"] > 0


@pytest.mark.parametrize("background", [False, True])
def test_each_call_agrees_with_a_dict_or_is_refused_whole(memory_path, background):
    random, plugin, model, refused = Random(1), Erratic(1, 0.1, 0), {}, 0
    ask = plugin.may_contain
    liar = Erratic(2, 0, 0.3).may_contain  # only in lookups, or no table would ever be written
    options = {"filter": plugin, "memtable_bytes": 2048, "background": background}
    db = lsmkv.open(memory_path, **options)
    for step in range(3000):
        key, luck = random.randrange(300), random.random()
        plugin.may_contain = ask if luck < 0.5 else liar
        try:
            if luck < 0.4:
                db[key] = step
                model[key] = step
            elif luck < 0.5:
                db.delete(key)
                model.pop(key, None)
            elif luck < 0.6:
                assert db.put_if_absent(key, step) is (key not in model)
                model.setdefault(key, step)
            elif luck < 0.7:
                assert db.pop(key, None) == model.pop(key, None)
            else:
                assert db.get(key) == model.get(key)
        except lsmkv.PluginError:
            refused += 1
    assert 50 < refused < 2000
    assert dict(db.items()) == model
    with suppress(lsmkv.PluginError):
        db.close()
    with lsmkv.open(memory_path) as db:
        db.compact()
        assert dict(db.items()) == model
