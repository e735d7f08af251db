"""A few settings tables that between them hold every setting's minimum and maximum."""

import itertools

from lightpace.defs.errors import InputError

# Where settings limit each other, what makes room for the ends that two corners cannot hold.
ROOM = {
    "egress": {"lossless": "none", "inputs": 1},
    "nic": {"connections": 16, "width": 256, "rate": 25e9, "slots": 64, "pfc": False},
    "ocs": {"ports": 2, "bias": 1.0, "voltage_limit": 9.0, "slew_limit": 1.0},
    "swift": {"flows": 2, "clock": 1e6, "tick": 1e-6},
    "transport": {"connections": 16, "width": 64},
}
# The same for each further corner. A slow bus fits in a tick only if all else is fast.
_FAST_BUSES = {"dac_sclk": 30e6, "adc_sclk": 16e6, "dac_setup": 1e-9}
LATER_ROOM = ROOM | {"ocs": {"ports": 2, "clock": 250e6, **_FAST_BUSES}}
# Voltages that move no mirror, timing that the modelled DACs object to, and waits that no
# simulation can sit out. They are left to `mixed`, so that the other two corners get to work.
SET_ASIDE = {
    ("ocs", "minimum"): ("full_scale", "bias", "voltage_limit", "dac_setup", "dac_gap"),
    ("ocs", "maximum"): ("supply_settle", "dac_reset_wait"),
}
_HALVINGS = 24


def ends(kind):
    """The lowest and the highest value of each setting that has one."""
    lowest, highest = {}, {}
    for key, rule in kind.rules().items():
        choices = (False, True) if rule.kind is bool else rule.choices
        low, high = (choices[0], choices[-1]) if choices else (rule.low, rule.high)
        for found, limit in ((lowest, low), (highest, high)):
            if limit is not None:
                found[key] = rule.kind(limit)
    return lowest, highest


def corners(kind):
    """``minimum``, ``maximum`` and, for the ends that those leave out, ``mixed-1`` and on."""
    lowest, highest = ends(kind)
    defaults = kind().as_dict()
    # Other tests run the defaults, and a default of 0 often means "choose for me": try 1 instead.
    ones = {key: 1 for key, low in lowest.items() if type(low) is int and low == defaults[key] == 0}
    found = {}
    for name, wanted in (("minimum", lowest | ones), ("maximum", highest)):
        aside = SET_ASIDE.get((kind.TABLE, name), ())
        found[name] = _nearest(kind, {key: wanted[key] for key in wanted if key not in aside})
    for number in itertools.count(1):
        left = dict(reversed(ends_not_held(kind, found.values())))
        mixed = _nearest(kind, left, (ROOM if number == 1 else LATER_ROOM).get(kind.TABLE, {}))
        if not any(getattr(mixed, key) == value for key, value in left.items()):
            return found
        found[f"mixed-{number}"] = mixed


def ends_not_held(kind, tables):
    tables = [kind(), *tables]
    every = (item for side in ends(kind) for item in side.items())
    return [(key, end) for key, end in every if all(getattr(t, key) != end for t in tables)]


def _nearest(kind, wanted, start=None):
    """Each setting at its end, in the order of declaration, or else as near as the others allow."""
    given = dict(start or {})

    def accepts(changes):
        try:
            kind(**given | changes)
        except InputError:
            return False
        given.update(changes)
        return True

    def approach(key):
        rule, good, bad = kind.rules()[key], getattr(kind(**given), key), wanted[key]
        for _ in range(_HALVINGS if rule.kind in (int, float) else 0):
            middle = rule.kind((good + bad) / 2)
            good, bad = (middle, bad) if accepts({key: middle}) else (good, middle)

    left = [] if accepts(wanted) else list(wanted)
    for _ in range(2):  # one setting's move may make room for another's
        while len(left) > len(left := [key for key in left if not accepts({key: wanted[key]})]):
            pass
        for key in left:
            approach(key)
    return kind(**given)
