"""From a target angle to DAC codes: the shaped path, the mirror's inverse, the safety limits."""

from typing import Any

from ....defs.ocs.formats import (
    ANGLE_MAX,
    COEFFICIENT_FRACTION,
    DRIVE_MAX,
    SHAPE_FRACTION,
    SQUARE_FRACTION,
    TRIM_FRACTION,
    Power,
)
from .arithmetic import bounded, floored, quantised


def aim(axis: Any, target: Any, is_move: bool) -> None:
    """Order a path. The last order wins."""
    axis["order"] = bounded(target, ANGLE_MAX)
    axis["order_is_move"] = is_move
    axis["ordered"] = True


def follow_path(switch: Any, axis: Any, shapes: Any, is_y: int, is_output: bool) -> None:
    """A path starts from wherever the axis is. An output mirror's move waits out the lag."""
    held = is_output and axis["order_is_move"] != 0 and switch["lag_ticks"] > 0
    if axis["ordered"] and not held:
        axis["start"], axis["target"] = axis["position"], axis["order"]
        axis["is_move"] = axis["order_is_move"]
        axis["elapsed"] = axis["ordered"] = 0
        axis["active"] = True
    push = 0 * axis["position"]
    length = switch["move_ticks"] if axis["is_move"] else switch["step_ticks"]
    if axis["active"] and axis["elapsed"] + 1 < length:
        span = axis["target"] - axis["start"]
        shape = shapes[axis["elapsed"], axis["is_move"], is_y]
        travelled = floored(span * shape["progress"], SHAPE_FRACTION)
        axis["position"] = bounded(axis["start"] + travelled, ANGLE_MAX)
        push = floored(span * shape["push"], SHAPE_FRACTION)
        axis["elapsed"] += 1
    else:
        axis["position"] = axis["target"]
        axis["active"] = False
    axis["drive"] = mirror_inverse(switch, axis["position"], push, axis["trim"])


def mirror_inverse(switch: Any, angle: Any, push: Any, trim: int) -> Any:
    """The drive that holds ``angle``, and adds the torque that would deflect a spring by ``push``.

    A weak axis lacks torque in proportion to its angle, so its trim enters like a push.
    """
    square = floored(angle * angle, SQUARE_FRACTION)
    bend = switch["slope_2"] + floored(switch["slope_4"] * square, SQUARE_FRACTION)
    slope = switch["slope_0"] + floored(bend * square, SQUARE_FRACTION)
    effort = switch["effort_0"] + floored(switch["effort_2"] * square, SQUARE_FRACTION)
    torque = push + floored(trim * angle, TRIM_FRACTION)
    return bounded(floored(slope * angle + effort * torque, COEFFICIENT_FRACTION), DRIVE_MAX)


def update_electrodes(switch: Any, axes: Any, codes: Any) -> None:
    """The last word on every code: within the voltage range, then within the slew limit."""
    power = switch["power"]
    step = switch["shutdown_codes"] if power == Power.SHUTDOWN else switch["slew_codes"]
    switch["at_rest"] = True
    for electrode in range(len(codes)):
        drive = axes[electrode // 8, electrode // 2 % 4]["drive"]
        swing = quantised(drive, switch["spare_bits"], switch["ticks"])
        wanted = switch["bias_code"] + (-swing if electrode % 2 else swing)
        if power < Power.RAMP or power == Power.SHUTDOWN:
            wanted = 0 * wanted
        in_range = min(max(wanted, 0), switch["limit_code"])
        last = codes[electrode]
        codes[electrode] = min(max(in_range, last - step), last + step)
        switch["clamped"] += in_range != wanted
        if codes[electrode] != in_range:
            switch["at_rest"] = False
            switch["slew_limited"] += power == Power.RUN
