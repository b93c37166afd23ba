import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.streams import EPOCH, MS, Drive, random_events, rows

from evcolor_ros import InputError, open_recording
from evcolor_ros.recordings.readers.text_numbers import parse_rows
from evcolor_ros.recordings.readers.text_table import is_number
from evcolor_ros.recordings.readers.time_lists import read_times

EVENTS = random_events(2000, size=(240, 180), start=3 * MS)
STYLES = {
    "clean": ("", "{s:.9f} {x} {y} {p}\n"),
    "commas and a header": ("timestamp,x,y,polarity\n", "{s:.6f},{x},{y},{p}\n"),
    "Windows": ("\ufeff", "{s:.6f}, {x}, {y}, {p}\r\n"),
    "blank lines and comments": ("# exported events\n\n", "{s:.6f}\t{x}\t{y}\t{p}\n\n"),
    "signed polarity": ("", "{s:.6f} {x} {y} {sign:+d}\n"),
    "microseconds": ("", "{us} {x} {y} {p}\n"),
    "all floats": ("", "{us:.18e} {x:.18e} {y:.18e} {sign:.18e}\n"),
    "quoted": ('"t","x","y","p"\n', '"{s:.6f}","{x}","{y}","{p}"\n'),
    "decimal commas": ("t;x;y;p\n", "0,{us:06d};{x};{y};{p}\n"),
    "another order": ("x,y,p,t\n", "{x},{y},{p},{us}\n"),
    "a named unit": ("t [ns],x,y,p\n", "{ns},{x},{y},{p}\n"),
    "a pandas index": (",t,x,y,p\n", "7,{us},{x},{y},{p}\n"),
    "another order and no header": ("", "{x},{y},{p},{us}\n"),
    "time third and no header": ("", "{x} {y} {s:.6f} {sign}\n"),
    "a label after the polarity": ("", "{s:.6f} {x} {y} {p} 1\n"),
    "a column of words": ("t,x,y,p,kind\n", "{us},{x},{y},{p},signal\n"),
    "True and False": ("t,x,y,on\n", "{us},{x},{y},{on}\n"),
    "a title": ("Recording 2 of 3,,,\nt,x,y,p\n", "{us},{x},{y},{p}\n"),
    "a size line": ("240 180\n", "{s:.9f} {x} {y} {p}\n"),
}


def save(folder, heading, line, events=EVENTS):
    lines = (
        line.format(s=t / 1e9, us=t // 1000, ns=t, x=x, y=y, p=int(on), on=on, sign=2 * on - 1)
        for t, x, y, on in rows(events)
    )
    (folder / "events.txt").write_bytes((heading + "".join(lines)).encode())
    return folder


@pytest.mark.parametrize("style", STYLES)
def test_events_read_the_same_however_they_were_saved(tmp_path, style):
    read = Drive.of(open_recording(save(tmp_path, *STYLES[style])))
    assert (read.size, rows(read.events)) == ((240, 180), rows(EVENTS))


@pytest.mark.parametrize("style", ["clean", "microseconds"])
def test_epoch_times_keep_their_microseconds(tmp_path, style):
    events = random_events(100, start=EPOCH)
    assert rows(Drive.of(open_recording(save(tmp_path, *STYLES[style], events))).events) == rows(events)


@pytest.mark.parametrize(
    "listing",
    [
        "0.005 images/a 0.png\n0.025 images/1.png\n",
        "time,file\r\n\r\n5000,images\\a 0.png\r\n25000,images\\1.png\r\n",
        "0,005;images/a 0.png\n0,025;images/1.png\n",
        "0.025 images/1.png\n0.005 images/a 0.png\n",
        '"0","0.005","a 0.png","checked"\n"1","0.025","1.png","checked"\n',
        "0,5000,a 0.png\n1,25000,1.png\n",
        '"file","time [ms]"\n"a 0.png","5"\n"1.png","25"\n',
    ],
)
def test_frames_and_calibration_are_read_beside_the_events(tmp_path, listing):
    (save(tmp_path, *STYLES["clean"]) / "images").mkdir()
    for name, level in (("a 0", 10), ("1", 20)):
        cv2.imwrite(str(tmp_path / f"images/{name}.png"), np.full((180, 240), level, np.uint8))
    (tmp_path / "images.txt").write_bytes(listing.encode())
    (tmp_path / "calib.txt").write_text("335 336 129 99 -0.1 0.09 0 0 0\n")
    frames = Drive.of(open_recording(tmp_path)).frames
    assert [(frame.t, frame.image[0, 0]) for frame in frames] == [(5 * MS, 10), (25 * MS, 20)]
    assert frames[0].intrinsics.k == (335, 0, 129, 0, 336, 99, 0, 0, 1)


def test_a_list_of_frames_may_give_their_exposure_and_must_be_whole(tmp_path):
    for index in range(2):
        cv2.imwrite(str(save(tmp_path, *STYLES["clean"]) / f"{index}.png"), np.zeros((180, 240), np.uint8))
    (tmp_path / "frames.csv").write_text("id,timestamp,exposure_ms\n0,5000,2\n1,25000,3\n")
    frames = Drive.of(open_recording(tmp_path)).frames
    assert [(frame.t, frame.exposure) for frame in frames] == [(5 * MS, 2 * MS), (25 * MS, 3 * MS)]
    (tmp_path / "frames.csv").write_text("timestamp\n#N/A\n5000\n25000\n")
    with pytest.raises(InputError, match="line 2 of frames"):
        open_recording(tmp_path)


def test_columns_in_doubt_are_not_guessed(tmp_path):
    with pytest.raises(InputError, match="no header"):
        open_recording(save(tmp_path, "", "{x},{y},1,{p},{us}\n"))


@given(st.lists(st.text("0123456789+-.eE", min_size=1, max_size=24), min_size=1, max_size=20))
@example(["1600000000.000264000", "2.390000000000000000e+02", "1e", "-", ".", "5.", "1e-7", "1e999", "1" * 24])
def test_numbers_are_parsed_as_python_parses_them(fields):
    for field in fields:
        rows, _, bad_line = parse_rows(field, (True,))
        if not is_number(field):
            assert bad_line == 0
        elif 1e-200 < abs(float(field)) < 1e200:
            assert rows[0, 0] == pytest.approx(float(field), rel=4e-16, abs=0)


def test_an_unclear_unit_is_asked_for(tmp_path):
    save(tmp_path, "", "{ns} {x} {y} {p}\n")
    with pytest.raises(InputError, match="--time-unit"):
        open_recording(tmp_path)
    assert rows(Drive.of(open_recording(tmp_path, time_unit="ns")).events) == rows(EVENTS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.1 1 2 0\n0.2 1 2\n", "line 2"),
        ("t x y p\n0.1 1 2 0\n\n0.2 1 two 1\n", "line 4"),
        ("1 2 0.5 1\n", "not t x y polarity"),
        ("0.1 1 2 7\n", "not t x y polarity"),
        ("t x y p\nn/a 1 2 0\n0.2 1 2 0\n", "line 2"),
        ("t,x,y,p\n0.1,1,2,0\n#N/A,1,2,0\n0.3,1,2,0\n", "line 3"),
        ("t,x,y,p\n0.1,1,2,0\n#VALUE!,#REF!,#DIV/0!,#NAME?\n", "line 3"),
        ("t,x,y,p\n0.1,1,2,0\n########,1,2,0\n", "line 3"),
        ("t,x,y,p\n#N/A,1,2,0\n0.2,1,2,0\n", "line 2"),
        ("t,x,y,p\n0.1,n/a,n/a,0\n0.2,1,2,0\n", "line 2"),
        ("t,x,y,p\n0.1,,,\n0.2,1,2,0\n", "line 2"),
        ("t,x,y,p\nn/a,n/a,n/a,n/a\n0.2,1,2,0\n", "line 2"),
        ("100,1,,\n200,1,2,0\n", "events outside it"),
        ("0.1 1 2 0\nnan 1 2 0\n", "line 2"),
        ("7 0.1 1 2 0\n", "5 columns"),
        ("Dear diary\n", "no rows of 4 numbers"),
    ],
)
def test_bad_rows_are_named(tmp_path, text, cause):
    (tmp_path / "events.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        list(open_recording(tmp_path))


@pytest.mark.parametrize(
    "text",
    [
        "1600000000.000000001\n1600000000.5\n",
        "\ufefftime\r\n1600000000.5\r\n\r\n 1600000000.000000001 # first\r\n",
        "1600000000,000000001\n1.6000000005e9",
    ],
)
def test_wanted_times_keep_their_nanoseconds(tmp_path, text):
    (tmp_path / "times.txt").write_bytes(text.encode())
    assert read_times(tmp_path / "times.txt") == [EPOCH + 1, EPOCH + 500 * MS]


@pytest.mark.parametrize("text", ["1\nsoon\n", "1\n#N/A\n", "1\n2 3\n", f"1\n{EPOCH}\n"])
def test_a_line_that_is_no_time_is_named(tmp_path, text):
    (tmp_path / "times.txt").write_text(text)
    with pytest.raises(InputError, match="Line 2"):
        read_times(tmp_path / "times.txt")
