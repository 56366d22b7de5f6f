"""The time and size of the report for a 255-slice scan: python -m benchmarks.report SERIES"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.inputs import ct_series
from pipeline import segment
from pipeline.results.report.pages import REPORT, write_report

if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        result = segment(ct_series(Path(sys.argv[1]), Path(folder) / "series", 255))
        started = time.perf_counter()
        write_report(Path(folder), result, {"case": "case", "input": "series", **result.measurements})
        print(f"{time.perf_counter() - started:.2f} s, {(Path(folder) / REPORT).stat().st_size / 1e6:.1f} MB")
