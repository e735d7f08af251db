"""Frame layouts of the converter chips."""

from dataclasses import dataclass

DAC_CHANNELS = 32


@dataclass(frozen=True)
class Dac:
    """A frame is a header, then the code, most significant bit first."""

    code_bits: int
    header_bits: int
    channel_zero_header: int
    setup_headers: tuple[int, ...] = ()
    """Frames, each with code 0, that follow a reset. Header 0 fills the rest of that sweep."""
    shortest_frame_seconds: float = 0.0
    load_delay_seconds: float | None = None
    """From the last frame to the LDAC pulse; None if every frame acts at once."""

    @property
    def frame_bits(self) -> int:
        return self.header_bits + self.code_bits


DACS = {
    "ad5535b": Dac(code_bits=14, header_bits=5, channel_zero_header=0),
    # Zeroing both offset DACs makes the output unipolar, so that code 0 is 0 V.
    "ad5372": Dac(
        code_bits=16,
        header_bits=8,
        channel_zero_header=0b11_001000,
        setup_headers=(0b00_000010, 0b00_000011),
        shortest_frame_seconds=600e-9,
        load_delay_seconds=1.5e-6,
    ),
}

ADC_CHANNELS = 16
ADC_FRAME_BITS = 16
ADC_ADDRESS_LSB = 10
ADC_CONVERT = 0b1000_0011_0011_0000
"""AD7490: write, no sequencer, normal power, range 0 to REFIN, straight binary."""
ADC_WAKE = 0xFFFF
ADC_QUIET_SECONDS = 50e-9
