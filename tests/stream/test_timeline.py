from reconciler.stream.partitions import Bookmark, PartitionLane
from reconciler.stream.timeline import Timeline
from reconciler.verdict.observations import Progress

NOW = 1000


def new_lane(offset, wait_us=0):
    return PartitionLane("lane", Bookmark(offset, 0, ""), wait_us)


def append(lane, *timestamps):
    for timestamp in timestamps:
        lane.offsets.append(lane.next_offset)
        lane.observations.append(Progress(lane.take([lane.next_offset], [timestamp], NOW)[0], "p"))


def release(timeline, *lanes):
    ready, frontier = timeline.release(lanes, NOW)
    return [observation.at for observation in ready], frontier


def test_nothing_is_released_past_the_slowest_partition():
    timeline, fast, slow = Timeline(), new_lane(0), new_lane(50)
    append(fast, 10, 30, 50)
    append(slow, 20, 35)
    assert release(timeline, fast, slow) == ([10, 20, 30, 35], 35)
    assert (fast.resume_offset, slow.resume_offset) == (2, 52)


def test_a_partition_at_its_end_is_read_up_to_then():
    timeline, busy, silent = Timeline(), new_lane(0), new_lane(7)
    append(busy, 10, 90)
    silent.dating.note_end(8, 80, 80, 7)
    assert release(timeline, busy, silent) == ([], 0)
    silent.dating.note_end(8, 80, 80, 8)
    assert release(timeline, busy, silent) == ([10], 80)


def test_time_runs_neither_backwards_nor_ahead_of_our_clock():
    lane = new_lane(0)
    append(lane, 30, 10, -1000, NOW + 500)
    assert release(Timeline(), lane) == ([30, 30, 30, NOW], NOW)


def test_an_acknowledgement_from_a_slow_clock_still_follows_its_change():
    changes, acks = new_lane(0), new_lane(0, wait_us=5)
    append(changes, 20, 40)
    append(acks, 17, 40)
    assert release(Timeline(), changes, acks) == ([20, 22, 40], 40)


def test_a_read_waits_for_every_change_that_it_could_have_seen():
    timeline, lane = Timeline(), new_lane(0)
    timeline.hold([Progress(15, "read")], until=25)
    append(lane, 20)
    assert release(timeline, lane) == ([20], 20)
    append(lane, 25)
    assert release(timeline, lane) == ([25, 15], 25)
    assert timeline.held == 0
