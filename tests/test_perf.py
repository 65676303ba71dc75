import random

from perf.verdicts import count_is_worse, time_is_worse


def test_one_more_call_or_a_tenth_more_trips_is_worse_and_a_stray_command_is_not():
    assert [count_is_worse(*pair) for pair in ((21, 20), (1.1, 1), (0.012, 0.01), (19, 20))] == [
        True,
        True,
        False,
        False,
    ]


def test_a_slowdown_is_told_from_noise():
    chance = random.Random(1)

    def alarms(slowdown):
        def samples(scale):
            return [scale * chance.uniform(1, 1.3) for _ in range(9)]

        return sum(time_is_worse(samples(slowdown), samples(1)) for _ in range(1000))

    assert alarms(1) < 15
    assert alarms(1.25) > 950
