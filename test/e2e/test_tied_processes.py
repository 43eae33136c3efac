"""A trace keeps no order among the events that several processes have in one microsecond."""

import pytest

import trace_file
from harness import report
from trace_file import number, sized

FREE, MAKE, STATE = 0, 1, 16


def fresh_state(pid):
    identity = number(0) + number(pid) + number(1) * 3 + sized(b"node") + number(0)
    host = number(0) + sized(b"host") + sized(b"") + bytes(16)
    return identity + bytes(11) + number(1) + host + number(0)


def section(process, made_us, freed_us, size):
    """A process that makes one block just after it begins, and frees it."""
    steps = number(made_us - 1) + number(1) + number(freed_us - made_us)
    columns = [bytes([STATE, MAKE, FREE]), steps, number(1) * 3, number(size), number(0)]
    columns += [b"", b"", b"", sized(fresh_state(100 + process))]
    return number(process) + number(0) + number(len(columns)) + b"".join(map(sized, columns))


@pytest.mark.parametrize(
    ("first", "second", "peak"),
    [
        ((1, 5, 300), (5, 9, 200), 300),
        ((5, 9, 200), (1, 5, 300), 300),
        ((1, 6, 300), (5, 9, 200), 500),
        ((5, 6, 300), (5, 9, 200), 500),
        ((5, 5, 300), (5, 5, 200), 300),
    ],
)
def test_without_a_job_record_the_peak_adds_only_what_was_surely_live_together(
    tmp_path, first, second, peak
):
    payload = number(0) + sized(b"") + section(1, *first) + section(2, *second)
    frame = trace_file.Frame(1, trace_file.CHECKPOINT | trace_file.SETTLED, 1, 0, 0, 0, 0, b"")
    (tmp_path / "trace.zst").write_bytes(trace_file.with_payload(frame, payload))
    assert report(tmp_path)["job"]["peak_bytes"] == {"host": peak}
