"""Colour from a flicker recording: python reconstruct.py RECORDING CALIBRATION"""

import sys

from evcolor_ros import Reconstructor, open_recording

recording = open_recording(sys.argv[1])
reconstructor = Reconstructor(recording.width, recording.height, sys.argv[2])
for picture in reconstructor.run(recording):
    print(picture.t, picture.image.mean(axis=(0, 1)).round(), f"{picture.confidence.mean():.0%} sure")
if reconstructor.halted:
    print(reconstructor.halted)
