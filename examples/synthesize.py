"""Save the last instant of a recording as last.png. Usage: synthesize.py RECORDING"""

import sys

import cv2

from evcolor_ros import Events, Frame, Progress, Synthesizer, open_recording

recording = open_recording(sys.argv[1])
synthesizer = Synthesizer(recording.width, recording.height)
for item in recording:
    if isinstance(item, Events):
        synthesizer.add_events(item)
    elif isinstance(item, Frame):
        synthesizer.add_keyframe(item.image, item.t)
    elif isinstance(item, Progress):
        now = item.t
cv2.imwrite("last.png", synthesizer.render(now)[..., ::-1])
