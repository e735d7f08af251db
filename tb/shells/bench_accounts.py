"""What the scheduler asks of its pacer and charges to it, by corundum-scheduler.md."""

import random
from collections import Counter, defaultdict
from itertools import pairwise

import cocotb

from lightpace.defs.ethernet import MIN_FRAME_BYTES
from lightpace.defs.pacer.commands import PaceOp
from lightpace.hdl.export.shells.scheduler import IN_PACER
from tb.lib.axil import on_host
from tb.shells.bench_scheduler import QUEUES, TIMEOUT
from tb.shells.played_pacer import PlayedInterface

GUESS_BYTES, LARGEST_CHARGE = 64, 1 << 14
ROUNDING_BYTES = GUESS_BYTES + 32
"""A guess is rounded down, and so is each step of the mean."""
TAGS = 64
"""The most that it can use, and twice Corundum's default."""


class Books(PlayedInterface):
    """Bytes beyond the least frame's, by queue: those charged, sent, and guessed but not known."""

    def __init__(self, dut):
        super().__init__(dut)
        dut.more_tags.value = 1
        self.charged, self.sent, self.guessed = Counter(), Counter(), Counter()
        self.asked, self.leaving = defaultdict(list), defaultdict(list)

    def depart(self, queue):
        self.leaving[queue].append(self.give_back("m_departure", queue))

    def refuse(self, queue):
        refused = self.give_back("m_refused", queue, newest=True)
        self.charged[queue] -= refused.length - MIN_FRAME_BYTES
        self.guessed[queue] -= GUESS_BYTES * refused.tag

    def answer(self, queue, length, index=0):
        tag, guess = self.asked[queue].pop(index)
        self.statuses.append((tag, length))
        self.sent[queue] += max(length - MIN_FRAME_BYTES, 0)
        self.guessed[queue] -= guess

    async def settle(self):
        """Gives the last descriptor that each queue has offered meanwhile."""
        await self.wait(len(self.statuses) + len(self.doorbells) + 1)
        seen = None
        while seen != (seen := (len(self.offers), len(self.requests), self._waiting())):
            await self.wait(14)
        assert not self._waiting()
        for queue, tag in self.requests:
            assert all(tag != other for each in self.asked.values() for other, _ in each)
            self.asked[queue].append((tag, GUESS_BYTES * self.leaving[queue].pop(0).tag))
        for queue, unused in self.leaving.items():
            self.guessed[queue] -= GUESS_BYTES * sum(descriptor.tag for descriptor in unused)
        for offer in self.offers:
            self.charged[offer.flow] += offer.length - MIN_FRAME_BYTES
            self.guessed[offer.flow] += GUESS_BYTES * offer.tag
        last = {offer.flow: offer for offer in self.offers}
        self.requests, self.offers, self.leaving = [], [], defaultdict(list)
        return last

    def _waiting(self):
        return sum(map(len, [*self.outputs.values(), self.statuses, self.doorbells]))

    async def ring(self, *queues):
        self.doorbells += queues
        await self.settle()

    async def send(self, queue, length):
        self.depart(queue)
        await self.settle()
        self.answer(queue, length)
        return (await self.settle()).get(queue)

    async def stir(self, longest, most):
        """Half of the queues each have up to ``most`` events of one kind, as the outputs stall."""
        for queue in random.sample(range(QUEUES), QUEUES // 2):
            queued, asked, roll = self.queued[queue], self.asked[queue], random.random()
            spare_tags = TAGS - sum(map(len, [*self.asked.values(), *self.leaving.values()]))
            if roll < 0.2:
                self.doorbells.append(queue)
            elif roll < 0.25 and queued:
                self.refuse(queue)
            elif roll < 0.65 and asked:
                for _ in range(min(len(asked), most)):
                    power = 1 << random.randrange(longest.bit_length())
                    length = random.choice([0, 59, 61, power, *random.choices(range(longest), k=7)])
                    self.answer(queue, length, random.randrange(len(asked)))
            else:
                for _ in range(min(len(queued), spare_tags, most)):
                    self.depart(queue)
        self.takes_descriptors = self.takes_requests = False
        await self.wait(random.randrange(1, 30))
        self.takes_descriptors = self.takes_requests = True
        for queue, offer in (await self.settle()).items():
            charge, debt = offer.length - MIN_FRAME_BYTES, self.debt(queue)
            assert len(self.queued[queue]) <= IN_PACER and 0 <= charge <= LARGEST_CHARGE
            if most == 1:  # then the descriptor came after the event, and settles what it can
                assert (debt <= 0 or charge == LARGEST_CHARGE) and (debt >= 0 or not charge)

    def open_guesses(self, queue):
        return len(self.queued[queue]) + len(self.asked[queue])

    def debt(self, queue):
        return self.sent[queue] + self.guessed[queue] - self.charged[queue]


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(longest=[200, 9014, 65535])
async def every_byte_is_paid_for_once(dut, longest):
    card = await Books(dut).open()
    for queue in range(0, QUEUES, 2):
        await on_host(card.pacer.set_rate, queue, 1e9)
    for step in range(170):
        await card.stir(longest, most=1 if step % 3 else 4)
    for _ in range(200):
        for queue in range(QUEUES):
            while card.asked[queue]:
                card.answer(queue, 0)
            for _ in range(min(len(card.queued[queue]), TAGS // QUEUES)):
                card.depart(queue)
        await card.settle()
        if not any(map(card.open_guesses, range(QUEUES))):
            break
    for queue in range(QUEUES):
        assert not card.open_guesses(queue) and card.debt(queue) <= 0
        assert await card.bus.read(4 * queue) == 1


@cocotb.test(**TIMEOUT)
async def a_guess_is_the_mean_of_recent_frames(dut):
    """The n-th frame weighs about 1/n in it, and from the 16th on 1/32."""
    card = await Books(dut).open()
    await on_host(card.pacer.set_default_rate, 1e9)
    for queue, longest in zip(random.sample(range(QUEUES), 3), (700, 9014, 20_000), strict=True):
        await card.ring(queue)
        assert [descriptor[1:] for descriptor in card.queued[queue]] == [(MIN_FRAME_BYTES, 0)]
        mean = 0.0
        for number in range(1, 60):
            length = random.choice([20, longest, *random.choices(range(1, longest), k=3)])
            beyond = min(max(length - MIN_FRAME_BYTES, 0), LARGEST_CHARGE - 1)
            mean += (beyond - mean) / (32 if number >= 16 else 1 << number.bit_length() - 1)
            if offer := await card.send(queue, length):
                assert mean - ROUNDING_BYTES < GUESS_BYTES * offer.tag <= mean, f"frame {number}"


@cocotb.test(**TIMEOUT)
async def a_paced_queues_window_follows_its_need(dut):
    card, queue = await Books(dut).open(), random.randrange(QUEUES)
    await on_host(card.pacer.set_rate, queue, 1e9)
    await card.ring(queue)
    windows = [card.open_guesses(queue)]
    while windows[-1] < IN_PACER:  # a round trip in which the pacer runs dry
        while card.queued[queue]:
            card.depart(queue)
        await card.settle()
        while card.asked[queue]:
            card.answer(queue, 500)
            await card.settle()
        windows.append(card.open_guesses(queue))
    assert windows[:2] == [1, 2]
    assert all(1.4 * a <= b <= 2 * a for a, b in pairwise(windows[:-1])), windows

    windows = []
    for _ in range(40):  # one frame at a time, while the others pile up
        await card.send(queue, 500)
        windows.append(card.open_guesses(queue))
    assert all(a - b in (0, 1) for a, b in pairwise(windows)) and set(windows[-5:]) == {4}

    await on_host(card.pacer.set_rate, queue, 2e9)
    for _ in range(4):
        await card.send(queue, 500)
    assert card.open_guesses(queue) == 2


@cocotb.test(**TIMEOUT)
async def only_a_limit_of_its_own_or_the_default_gives_a_queue_a_window(dut):
    card = await Books(dut).open()
    for queue in range(QUEUES):
        await card.ring(queue)
        await card.send(queue, 100)
        assert len(card.queued[queue]) == IN_PACER
    limits = dict.fromkeys(range(QUEUES))
    for bit in range(32):
        queue, default = random.randrange(QUEUES), random.choice([0, 1, 1]) << bit
        await on_host(card.pacer.write, "default_cost", default)
        for _ in range(3):
            op, value = random.choice([*PaceOp, PaceOp.DEFAULT]), random.getrandbits(1) << bit
            flow = queue + (random.random() < 0.2) * (QUEUES << random.randrange(12))
            await on_host(card.pacer.write, "command", flow=flow, op=op, value=value)
            if flow == queue and op in (PaceOp.RATE, PaceOp.GAP, PaceOp.DEFAULT):
                limits[queue] = None if op == PaceOp.DEFAULT else value
        await card.settle()
        await card.send(queue, 100)
        is_paced = bool(default if limits[queue] is None else limits[queue])
        assert (len(card.queued[queue]) < IN_PACER) == is_paced, f"bit {bit}"

    for bit in range(32):
        for own, default in ((0, 1), (1, 0), (0, 1), (None, 1), (None, 0)):
            await on_host(card.pacer.write, "default_cost", default << bit)
            op = PaceOp.DEFAULT if own is None else PaceOp.RATE
            await on_host(card.pacer.write, "command", flow=0, op=op, value=(own or 0) << bit)
            await card.settle()
            await card.send(0, 100)
            assert (len(card.queued[0]) < IN_PACER) == (default if own is None else own)


@cocotb.test(**TIMEOUT)
async def a_refused_queue_waits_for_a_departure_unless_it_has_nothing_left(dut):
    card, queue = await Books(dut).open(), random.randrange(QUEUES)
    await card.ring(queue)
    await card.send(queue, 1000)
    for left in (*range(IN_PACER - 1, 0, -1), 1, 1):
        card.refuse(queue)
        await card.ring(queue)
        assert len(card.queued[queue]) == left
    card.depart(queue)
    await card.settle()
    assert len(card.queued[queue]) == IN_PACER


@cocotb.test(**TIMEOUT)
async def every_tag_is_used_and_a_queues_word_shows_its_state(dut):
    card, queues = await Books(dut).open(), random.sample(range(QUEUES), 4)
    await card.ring(*queues)
    assert [await card.bus.read(4 * queue) for queue in queues] == [0x0101_0001] * 4
    for queue in queues:
        await card.send(queue, 100)
    for rings in (False, True, False):
        for queue in queues * (TAGS // 4):
            card.depart(queue)
        await card.settle()
        assert sorted(tag for queue in queues for tag, _ in card.asked[queue]) == [*range(TAGS)]
        for queue in queues * (TAGS // 4):
            card.answer(queue, 100)
            card.doorbells += [queue] * rings  # they go first, so that all the answers wait
        await card.settle()

    queue = queues[0]
    await card.bus.write(4 * queue, 0)
    while card.queued[queue]:
        assert await card.bus.read(4 * queue) == 0x0101_0000
        card.depart(queue)
        await card.settle()
    assert await card.bus.read(4 * queue) == 0x0001_0000 and not card.asked[queue]
