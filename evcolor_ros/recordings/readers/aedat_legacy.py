"""The two formats that share the suffix .aedat."""

from pathlib import Path

from evcolor_ros.core.errors import InputError
from evcolor_ros.recordings.readers.aedat2 import Aedat2Reader
from evcolor_ros.recordings.readers.aedat3 import Aedat3Reader
from evcolor_ros.recordings.readers.base import Reader
from evcolor_ros.recordings.readers.files import read_header
from evcolor_ros.recordings.settings import ReaderOptions


def open_reader(path: Path, options: ReaderOptions) -> Reader:
    with path.open("rb") as file:
        header = read_header(file, b"#", last_lines=("end of ascii header", "!end-header", "!aer-dat4.0"))
        data_start = file.tell()
    match header[0] if header else "":
        case "!AER-DAT2.0":
            return Aedat2Reader(path, header, data_start)
        case "!AER-DAT3.1":
            return Aedat3Reader(path, header, data_start, options)
        case "!AER-DAT4.0":
            from evcolor_ros.recordings.readers import aedat4

            return aedat4.open_reader(path, options)
        case version if version.startswith("!AER-DAT"):
            raise InputError(f"it is AEDAT {version.removeprefix('!AER-DAT')}. Only 2.0, 3.1 and 4.0 can be read")
    raise InputError("it does not begin with an AEDAT header. AEDAT 1.0, which has none, cannot be read")
