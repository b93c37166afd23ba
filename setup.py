import os
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).resolve().parent
NODES = (
    "accumulator",
    "camera",
    "flicker_controller",
    "monitor",
    "player",
    "reconstruction",
    "recorder",
    "stage",
    "synthesis",
)

setup(
    name="evcolor_ros",
    version="0.3.0",
    description="Colour video from event cameras, in real time, on a small CPU",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["evcolor_ros*"]),
    # models and config are links to the top-level folders, so that every kind of install finds them.
    package_data={"evcolor_ros": ["py.typed", "models/*", "config/*", "evaluation/*.html"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/evcolor_ros"]),
        ("share/evcolor_ros", ["package.xml"]),
        *(
            (f"share/evcolor_ros/{folder}", [f"{folder}/{file.name}" for file in sorted((HERE / folder).glob("*.*"))])
            for folder in ("launch", "config")
        ),
    ],
    install_requires=[
        # These two need a newer NumPy than Humble has.
        "aedat>=2.1; python_version >= '3.11'",
        "faery>=0.7; python_version >= '3.11'",
        "av>=14.1",
        "backports.zstd; python_version < '3.14'",
        "h5py>=3.6",
        "hdf5plugin>=4",
        "llvmlite",
        "lz4>=3",
        "numba>=0.56,!=0.58.0",  # That one claims to work with NumPy 1.21, and does not.
        "numpy>=1.21",
        # We do not import it. colcon builds with setuptools, whose later releases fail on Ubuntu's older one.
        "packaging>=24.2",
        "pyserial>=3.5",
        "pyyaml>=5.4",
        "rosbags>=0.11.9,<0.12",  # Bounded, because its storage classes are used past its public interface.
        "safetensors>=0.4",
        "scipy>=1.8",
        "torch>=2.5",
        "tqdm>=4.60",
        "tyro>=1.0",
        # A sourced ROS brings its own OpenCV, which must not be replaced.
        *(() if "ROS_DISTRO" in os.environ else ("opencv-python-headless>=4.5",)),
    ],
    extras_require={
        "benchmarks": ["colour-science>=0.4"],
        "camera": ["dv-processing>=2.0"],
        "cluster": ["dask[distributed]>=2023.1"],
        "export": ["onnx>=1.16", "onnxscript>=0.3"],
        # torchvision must match torch, so this one is best kept in an environment of its own.
        "perception": ["pillow", "timm>=1", "torchvision", "transformers>=4.45"],
        # Community builds, for machines with no ROS. Never install them over a real one.
        "ros": [
            "ros-jazzy-rclpy[fastrtps]",
            "ros-jazzy-diagnostic-msgs",
            "ros-jazzy-nav-msgs",
            "ros-jazzy-rosgraph-msgs",
            "ros-jazzy-sensor-msgs",
            "ros-jazzy-std-msgs",
            "ros-jazzy-std-srvs",
        ],
        "screen": ["pygame-ce>=2.4"],
        "train": ["jinja2>=3", "matplotlib>=3.7", "torchmetrics>=1.0"],
        "test": ["hypothesis>=6", "import-linter>=2", "mypy>=1.10", "pytest>=8", "pytest-xdist>=3", "ruff>=0.6"],
    },
    entry_points={
        "console_scripts": [
            "evcolor = evcolor_ros.cli.main:main",
            *(f"{node} = evcolor_ros.nodes.common.entry:{node}" for node in NODES),
        ]
    },
)
