from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.streams import EPOCH, MS, SECOND, events_at, random_events, ros1_event_array, rows, slow_event_array

from evcolor_ros import Events, InputError, Progress, Trigger
from evcolor_ros.codecs.decoder import event_decoder
from evcolor_ros.codecs.encoder import StreamEncoder
from evcolor_ros.codecs.event_array import EVENT_ARRAYS
from evcolor_ros.codecs.event_frame import encode_counts
from evcolor_ros.codecs.messages import CLOUD, EVENT_PACKET, IMAGE, serialize
from evcolor_ros.codecs.topic_names import EVENTS


def packet(encoding, words, dtype, time_base=0, seq=0, stamp=0):
    payload = np.array(words, dtype).view(np.uint8)
    fields = {"width": 640, "height": 480, "is_bigendian": False, "events": payload}
    return serialize(EVENT_PACKET, stamp, "", encoding=encoding, time_base=time_base, seq=seq, **fields)


def decode(*packets):
    decoder = event_decoder(EVENT_PACKET)
    return [row for raw in packets for row in rows(decoder(raw, False).events)]


def evt3(words, seq=0, stamp=0):
    return packet("evt3", words, "<u2", seq=seq, stamp=stamp)


@given(st.integers(0, 40), st.text("abc", max_size=5), st.booleans(), st.sampled_from(EVENT_ARRAYS))
def test_event_arrays_decode_as_rosbags_wrote_them(count, frame_id, ros1, msgtype):
    events = random_events(count, seed=count)
    decoded = event_decoder(msgtype)(slow_event_array(events, (346, 260), ros1, frame_id), ros1)
    assert (rows(decoded.events), decoded.size) == (rows(events), (346, 260))


def test_mono_and_trigger_words():
    word = 1 << 63 | 7 << 48 | 300 << 32 | 4_000_000_000
    assert decode(packet("mono", [word], "<u8", EPOCH)) == [(EPOCH + 4 * SECOND, 300, 7, True)]
    triggers = event_decoder(EVENT_PACKET)(packet("trigger", [word], "<u8", EPOCH), False).triggers
    assert triggers == (Trigger(EPOCH + 4 * SECOND, rising=True, channel=7),)


def test_libcaer_rolls_over_but_slight_disorder_is_no_rollover():
    data = 300 << 17 | 200 << 2 | 2 | 1
    decoded = decode(packet("libcaer", [data, 2**31 - 2, data, 2**31 - 3, data - 2, 5], "<u4", EPOCH))
    assert [((t - EPOCH) // 1000 - 2**31, x, y, on) for t, x, y, on in decoded] == [
        (-2, 300, 200, True),
        (-3, 300, 200, True),
        (5, 300, 200, False),
    ]


def test_libcaer_cmp_runs_down_columns():
    words = [0x2009, 0x3805, 0x0001, 0x1002, 0x4010, 0x5081, 0x5001]
    later = EPOCH + 4098 * 1000
    assert decode(packet("libcaer_cmp", words, "<u2", EPOCH)) == [
        (EPOCH, 9, 5, True),
        *((later, 9, y, False) for y in (16, 23, 24)),
    ]


def test_evt3_state_carries_across_packets_and_unknown_words_are_skipped():
    first, second = [0x2001, 0x8001, 0x6002, 0x0007, 0x3810], [0x1234, 0x4801, 0x5002, 0xE000, 0x2003]
    decoded = decode(evt3(first), evt3(second, seq=1, stamp=4098_000))
    assert decoded == [(4098_000, x, 7, x != 3) for x in (16, 27, 29, 3)]


def test_evt3_time_wraps_but_a_glitch_is_no_wrap():
    words = [0x8FFF, 0x6000, 0x2000, 0x8FFE, 0x2000, 0x8000, 0x2000]
    t = [row[0] for row in decode(evt3(words, stamp=EPOCH))]
    assert (t[2] - t[0], t[1] <= t[0]) == (4096_000, True)


def test_evt3_waits_for_the_time_after_a_lost_packet():
    decoded = decode(evt3([0x8001, 0x6000, 0x0001, 0x2001]), evt3([0x2002, 0x8002, 0x6000, 0x0002, 0x2003], seq=2))
    assert [row[1:3] for row in decoded] == [(1, 1), (3, 2)]


def test_sensor_time_is_moved_to_the_clock_of_the_header():
    assert decode(evt3([0x8001, 0x6000, 0x2001], stamp=EPOCH))[0][0] == EPOCH


@pytest.mark.parametrize("time_bases", [(5 * SECOND, 5 * SECOND + 30 * MS), (0, 0)])
def test_the_header_of_a_mono_packet_stamps_its_time_base(time_bases):
    offsets = [0, 29 * MS]
    stamps = EPOCH, EPOCH + 30 * MS
    packets = [
        packet("mono", offsets, "<u8", base, stamp=stamp) for base, stamp in zip(time_bases, stamps, strict=True)
    ]
    assert [(row[0] - EPOCH) / MS for row in decode(*packets)] == [0, 29, 30, 59]


@pytest.mark.parametrize("event_format", ["cloud", "event_packet"])
@pytest.mark.parametrize("count", [1, 300_000])
def test_our_event_messages_round_trip_and_stay_small(event_format, count):
    events, encoder = random_events(count), StreamEncoder((346, 260), event_format)
    messages = [m for m in encoder.encode([events, Progress(int(events.t[-1]))]) if m.topic == EVENTS]
    decoder = event_decoder(encoder.event_type)
    assert rows(Events.join([decoder(message.raw, False).events for message in messages])) == rows(events)
    assert max(len(message.raw) for message in messages) < 400_000


def test_event_frames_become_mid_window_events():
    decoder, counts = event_decoder(IMAGE), np.zeros((3, 4, 2), np.int32)
    decoder(encode_counts(counts, EPOCH, ""), False)
    counts[2, 1] = 2, 1
    decoded = decoder(encode_counts(counts, EPOCH + 50 * MS, ""), False)
    assert rows(decoded.events) == rows(events_at([EPOCH + 25 * MS] * 3, 1, 2, [True, True, False]))
    assert (decoded.size, decoded.complete_until) == ((4, 3), EPOCH + 50 * MS)


def test_unknown_encoding_is_named():
    with pytest.raises(InputError, match="'evt4'"):
        decode(packet("evt4", [], "u1"))


@given(st.sampled_from(["mono", "libcaer", "libcaer_cmp", "evt3"]), st.binary(max_size=400))
def test_garbage_payloads_decode_to_no_more_events_than_they_could_hold(encoding, payload):
    with suppress(InputError):
        assert len(decode(packet(encoding, list(payload), "u1"))) <= 6 * len(payload)


@pytest.mark.parametrize("msgtype", [EVENT_ARRAYS[0], EVENT_PACKET, CLOUD, IMAGE])
@pytest.mark.parametrize("length", [0, 10, 40])
def test_cut_messages_are_reported_as_damaged(msgtype, length):
    with pytest.raises(InputError, match="damaged"):
        event_decoder(msgtype)(ros1_event_array(random_events(5), (346, 260))[:length], True)
