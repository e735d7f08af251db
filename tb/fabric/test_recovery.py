"""The loss-recovery model, rule by rule and over a hostile link. Times are microseconds."""

import heapq
import random

import pytest

from lightpace.defs.fabric.settings import RecoverySettings
from lightpace.sim.models.recovery import receiver as rx
from lightpace.sim.models.recovery import sender as tx
from lightpace.sim.models.recovery.policy import (
    ACK,
    NACK,
    NEVER,
    OUT_OF_WINDOW,
    SILENCE,
    policy_of,
    words_for,
)

RTT = 20


class Pair:
    def __init__(self, packets, cwnd=128, srtt=RTT, first=0, **settings):
        self.policy = policy = policy_of(RecoverySettings(**settings), 1e6)
        self.sender = tx.Sender(first, first, first + packets, cwnd=cwnd, rto=250, srtt=srtt)
        self.ring = [tx.Sent() for _ in range(policy.window)]
        self.receiver, self.bitmap = rx.Receiver(first), [0] * words_for(policy.window)
        self.tx = (policy, self.sender, self.ring)

    def send(self, now):
        """Everything that may leave, one a microsecond."""
        sent = []
        while (psn := tx.next_psn(*self.tx)) != tx.NOTHING:
            tx.send(*self.tx, psn, now + len(sent))
            sent.append(psn)
        return sent

    def receive(self, psn, now=0, ack_request=False):
        return rx.receive(self.policy, self.receiver, self.bitmap, psn, ack_request, now)

    def answer(self, kind, echo):
        rx.answered(self.receiver)
        return tx.Answer(kind, self.receiver.base_psn, self.receiver.span, echo), list(self.bitmap)

    def round_trip(self, psn, sent_at=None):
        sent_at = psn if sent_at is None else sent_at
        answer = self.answer(self.receive(psn)[1], sent_at)
        return tx.acknowledge(*self.tx, *answer, sent_at + RTT)


def test_bit_k_stands_for_base_plus_k_across_words():
    pair = Pair(128)
    for psn in (1, 3, 40, 127):
        assert pair.receive(psn) == (True, ACK)
    assert pair.bitmap == [0b1010, 1 << 8, 0, 1 << 31]
    pair.receive(0)
    assert (pair.receiver.base_psn, pair.receiver.span) == (2, 126)
    assert pair.bitmap == [0b10, 1 << 6, 0, 1 << 29]


def test_duplicates_are_dropped_and_acked_and_strays_are_flagged():
    pair = Pair(1000)
    pair.receive(0), pair.receive(5)
    assert pair.receive(0) == pair.receive(5) == (False, ACK)
    assert pair.receive(129) == (False, OUT_OF_WINDOW)
    assert pair.receive(128) == (True, ACK)


def test_acks_coalesce_by_count_by_time_and_on_request():
    pair = Pair(100, ack_every=3, ack_delay="8us")
    assert [pair.receive(psn, now=10 + psn)[1] for psn in range(2)] == [SILENCE, SILENCE]
    assert pair.receiver.answer_at == 18
    assert pair.receive(2)[1] == ACK
    rx.answered(pair.receiver)
    assert pair.receiver.answer_at == NEVER
    assert pair.receive(3, ack_request=True)[1] == ACK


@pytest.mark.parametrize(("cwnd", "allowed"), [(5, 5), (1000, 32)])
def test_the_smaller_of_cwnd_and_bitmap_gates_sending(cwnd, allowed):
    assert Pair(100, cwnd, window=32).send(0) == list(range(allowed))


def test_the_window_gates_retransmissions_too():
    pair = Pair(4, probe=0)
    pair.send(0)
    assert tx.expire(*pair.tx, 300) == tx.TIMEOUT
    pair.sender.cwnd = 2
    assert pair.send(300) == [0, 1]


def test_rack_calls_a_hole_lost_after_a_round_trip_and_a_quarter():
    pair = Pair(2)
    pair.send(0)
    assert pair.round_trip(1) == (1, 0)
    assert tx.deadline(*pair.tx) == 26
    assert tx.expire(*pair.tx, 25) == tx.QUIET
    assert tx.expire(*pair.tx, 26) == tx.HOLE
    assert pair.send(26) == [0]


def test_rack_lets_a_packet_be_a_little_late():
    pair = Pair(5)
    pair.send(0)
    assert [pair.round_trip(psn)[1] for psn in (1, 2, 3, 4)] == [0, 0, 0, 0]
    assert pair.round_trip(0, sent_at=4) == (1, 0)
    assert (pair.sender.base_psn, tx.deadline(*pair.tx)) == (5, NEVER)


def test_by_distance_a_hole_is_lost_four_below_the_top_and_once_a_round_trip():
    pair = Pair(8, early="distance")
    pair.send(0)
    assert [pair.round_trip(psn)[1] for psn in (1, 2, 3, 4)] == [0, 0, 0, 1]
    assert pair.send(24) == [0]
    assert [pair.round_trip(psn)[1] for psn in (5, 6, 7)] == [0, 0, 0]


def test_a_lost_retransmission_is_found_without_a_timeout():
    pair = Pair(2)
    pair.send(0), pair.round_trip(1), tx.expire(*pair.tx, 26)
    pair.sender.end = 3
    assert pair.send(26) == [0, 2]
    pair.round_trip(2, sent_at=27)
    assert tx.expire(*pair.tx, tx.deadline(*pair.tx)) == tx.HOLE


def test_a_hole_is_found_behind_a_retransmission_still_in_flight():
    pair = Pair(4)
    pair.send(0), pair.round_trip(1), tx.expire(*pair.tx, 26)
    assert pair.send(26) == [0]
    assert tx.acknowledge(*pair.tx, *pair.answer(pair.receive(3)[1], 3), 27) == (1, 0)
    assert tx.expire(*pair.tx, 32) == tx.HOLE
    assert pair.send(32) == [2]


@pytest.mark.parametrize(("cwnd", "requests"), [(2, [True, True]), (3, [False, False, True])])
def test_small_windows_and_last_packets_ask_for_an_ack(cwnd, requests):
    pair = Pair(3, cwnd)
    assert [tx.send(*pair.tx, psn, 0) for psn in range(cwnd)] == requests


def test_a_lost_tail_gets_one_probe_then_timeouts_that_back_off_then_an_error():
    pair = Pair(1, backoff=2, retry_limit=4)
    pair.send(0)
    history = []
    for _ in range(6):
        now = tx.deadline(*pair.tx)
        history.append((now, tx.expire(*pair.tx, now)))
        assert pair.send(now) == [0]
    timeouts = [(now, tx.TIMEOUT) for now in (300, 550, 1050, 2050)]
    assert history == [(50, tx.PROBE), *timeouts, (3050, tx.GAVE_UP)]


@pytest.mark.parametrize(("pause", "grace"), [(3, 0), (400, 50), (50_000, 67)])
def test_no_probe_or_timeout_falls_due_in_a_pause_or_its_grace(pause, grace):
    pair = Pair(1, probe=2e-6, srtt=1)
    pair.send(0)
    pair.sender.frozen_until = tx.thaw_time(pair.policy, 1, 1 + pause)
    assert tx.deadline(*pair.tx) == 1 + pause + grace
    assert tx.expire(*pair.tx, pause + grace) == tx.QUIET


def test_before_any_round_trip_there_is_no_probe_and_a_long_timeout():
    pair = Pair(1, srtt=0)
    pair.send(0)
    assert tx.deadline(*pair.tx) == 1000


def test_out_of_window_resends_what_is_older_than_a_round_trip():
    pair = Pair(8)
    pair.send(0)
    assert tx.acknowledge(*pair.tx, tx.Answer(OUT_OF_WINDOW, 0, 0, 3), [], 3 + RTT) == (0, 4)


def test_go_back_n_keeps_nothing_after_a_gap_and_resends_all_of_it():
    pair = Pair(5, mode="go-back-n")
    pair.send(0), pair.round_trip(0)
    assert [pair.receive(psn) for psn in (2, 3)] == [(False, NACK), (False, SILENCE)]
    assert tx.acknowledge(*pair.tx, *pair.answer(NACK, 2), 22) == (0, 4)
    assert pair.send(22) == [1, 2, 3, 4]


def test_an_answer_about_packets_never_sent_changes_nothing():
    pair = Pair(10, cwnd=2)
    pair.send(0)
    assert tx.acknowledge(*pair.tx, tx.Answer(ACK, 3, 0, 0), [], RTT) == (0, 0)
    assert pair.sender.base_psn == 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "settings",
    [{}, {"early": "distance"}, {"mode": "go-back-n"}, {"ack_every": 10}, {"window": 32}],
    ids=str,
)
def test_each_packet_is_kept_once_over_a_link_that_drops_doubles_and_reorders(settings, seed):
    chance, first, count = random.Random(seed), 2**32 - 100, 400
    pair = Pair(count, first=first, **settings)
    wire, kept, arrived, now, echo = [], [], 0, 0, 0

    def launch(*message):
        for _ in range(chance.choices((0, 1, 2), (15, 80, 5))[0]):
            heapq.heappush(wire, (now + 10 + chance.randrange(8), chance.random(), message))

    while pair.sender.base_psn < first + count:
        now += 1
        assert now < 200_000, "stuck"
        pair.sender.cwnd = chance.choice((1, 7, 64, 200))
        answers = [ACK] if now >= pair.receiver.answer_at else []
        while wire and wire[0][0] <= now:
            kind, *fields = heapq.heappop(wire)[2]
            if kind == "data":
                psn, ack_request, echo = fields
                keep, answer = pair.receive(psn, now, ack_request)
                kept += [psn] * keep
                answers += [answer] * (answer != SILENCE)
            else:
                arrived += tx.acknowledge(*pair.tx, *fields, now)[0]
        for answer in answers:
            launch("answer", *pair.answer(answer, echo))
        if now >= tx.deadline(*pair.tx):
            assert tx.expire(*pair.tx, now) != tx.GAVE_UP
        if (psn := tx.next_psn(*pair.tx)) != tx.NOTHING:
            launch("data", psn, tx.send(*pair.tx, psn, now), now)
        assert pair.sender.base_psn <= pair.receiver.base_psn
    assert sorted(kept) == list(range(first, first + count))
    assert (arrived, pair.sender.lost) == (count, 0)
