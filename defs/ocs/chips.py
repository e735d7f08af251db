"""Frame layouts of the converter chips."""

from dataclasses import dataclass

DAC_CHANNELS = 32


@dataclass(frozen=True)
class Dac:
    """A frame is a header, then the code, most significant bit first."""

    code_bits: int
    header_bits: int
    channel_zero_header: int
    max_sclk_hz: float
    setup_seconds: float
    hold_seconds: float
    """The longer of SYNC's and DIN's, and never longer than the set-up."""
    gap_seconds: float
    """SYNC high between frames."""
    word_seconds: float
    """From one frame to the next."""
    reset_seconds: float = 0.0
    sample_edge: str | None = None
    """None if we have not read it."""
    setup_headers: tuple[int, ...] = ()
    """Frames, each with code 0, that follow a reset. Header 0 fills the rest of that sweep."""
    load_delay_seconds: float | None = None
    """From the last frame to the LDAC pulse; None if every frame acts at once."""

    @property
    def frame_bits(self) -> int:
        return self.header_bits + self.code_bits


DACS = {
    "ad5535b": Dac(
        code_bits=14,
        header_bits=5,
        channel_zero_header=0,
        max_sclk_hz=30e6,
        setup_seconds=15e-9,
        hold_seconds=5e-9,
        gap_seconds=200e-9,
        word_seconds=1 / 1.2e6,
    ),
    # Zeroing both offset DACs makes the output unipolar, so that code 0 is 0 V.
    "ad5372": Dac(
        code_bits=16,
        header_bits=8,
        channel_zero_header=0b11_001000,
        max_sclk_hz=50e6,
        setup_seconds=11e-9,
        hold_seconds=10e-9,
        gap_seconds=20e-9,
        word_seconds=600e-9,
        reset_seconds=400e-6,
        sample_edge="falling",
        setup_headers=(0b00_000010, 0b00_000011),
        load_delay_seconds=1.5e-6,
    ),
}

ADC_CHANNELS = 16
ADC_FRAME_BITS = 16
ADC_ADDRESS_LSB = 10
ADC_CONVERT = 0b1000_0011_0011_0000
"""AD7490: write, no sequencer, normal power, range 0 to REFIN, straight binary."""
ADC_WAKE = 0xFFFF
ADC_QUIET_SECONDS = 100e-9
"""From the 16th falling edge to the next frame: 50 ns to release DOUT, then 50 ns of quiet."""
ADC_TRACK_SECONDS = 300e-9
"""From the 14th falling edge, where the input is tracked again, to the next frame."""
ADC_FRAME_SECONDS = 1 / 870e3
ADC_ACCESS_SECONDS, ADC_HOLD_SECONDS = 60e-9, 15e-9
"""After a falling edge, DOUT has its new bit by the first, and keeps its old for the second."""
ADC_SETUP_SECONDS = 20e-9
"""The longest of the set-up and hold times of CS and DIN."""
