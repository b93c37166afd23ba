import cv2
import numpy as np
import pytest
from support.flicker_bench import patches, save, simulate

from evcolor_ros.cli.main import main


@pytest.fixture(scope="session")
def calibration(tmp_path_factory):
    """On the chart `patches(0)`, from a photo that is larger than the sensor and taken at a slant."""
    folder = tmp_path_factory.mktemp("flicker")
    slant = np.array([[5, 0.4, 60], [-0.3, 5.2, 70], [2e-4, 3e-4, 1]])
    photo = cv2.warpPerspective(patches(0), slant, (640, 480), borderValue=(120, 110, 100))
    cv2.imwrite(str(folder / "chart.jpg"), photo[..., ::-1])
    chart_bag = save(simulate(patches(0)), folder / "chart.mcap")
    words = chart_bag, "--reference", folder / "chart.jpg", "--pattern", "fast", "--out", folder / "cal"
    main(["flicker", "calibrate", *map(str, words), "--light", "desk"])
    return folder / "cal"
