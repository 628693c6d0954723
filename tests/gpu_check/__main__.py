"""Tests and times the CUDA back end with this interpreter's packages, and installs nothing.

It goes on after a failure. The report gathers every stage that has run with the same --out on the same machine.
"""

import argparse
import importlib.util
import json
import os
import signal
import sys
from pathlib import Path

from tests.cuda import emulator
from tests.gpu_check import report
from tests.gpu_check.stages import ROOT, STAGES, run_stage, why_no_gpu


def parse(arguments):
    parser = argparse.ArgumentParser("python -m tests.gpu_check", description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"of {', '.join(STAGES)}; by default all")
    parser.add_argument("--out", type=Path, default=ROOT / "build/gpu-check", help="the folder for report.md")
    parser.add_argument("--emulator", action="store_true", help="rehearse with no GPU, no timing and no time limit")
    parser.add_argument("--sample", type=int, default=1, metavar="N", help="test about one op in N")
    options = parser.parse_args(arguments)
    if odd := [name for name in options.stages if name not in STAGES]:
        parser.error(f"there is no stage {odd[0]!r}; they are {', '.join(STAGES)}")
    if options.sample < 1:
        parser.error(f"--sample must be at least 1, got {options.sample}")
    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0"):
        parser.error("NUMBA_ENABLE_CUDASIM is set; unset it, and rehearse with --emulator")
    return options


def earlier_results(path, heading):
    try:
        stored = json.loads(path.read_text())
    except (OSError, ValueError):
        return {}
    return stored["results"] if stored["heading"] == heading else {}


def main(arguments):
    options = parse(arguments)
    if options.emulator:
        emulator.install()
    is_rehearsal = emulator.is_emulated()
    heading = report.heading(is_rehearsal, options.sample)
    print(heading, flush=True)
    if missing := report.missing_modules(is_rehearsal):
        sys.exit(f"{sys.executable} lacks {', '.join(missing)}; name another, as in `make gpu-check PYTHON=...`")
    if importlib.util.find_spec("platformdirs") is None:  # it only chooses the cache's usual folder
        os.environ.setdefault("OPSMITH_CACHE_DIR", str(ROOT / "build/kernel-cache"))
    if reason := why_no_gpu():
        sys.exit(f"{reason}\nNo stage can run. To rehearse without a GPU, pass --emulator.")
    options.out.mkdir(parents=True, exist_ok=True)
    stored, names = options.out / "results.json", options.stages or list(STAGES)
    results = earlier_results(stored, heading)
    with (options.out / "log.txt").open("a" if results else "w") as log:
        for name in names:
            print(f"{name}: ", end="", flush=True)
            print(f"\n##### {name}", file=log, flush=True)
            stage = STAGES[name]._replace(seconds=float("inf")) if is_rehearsal else STAGES[name]
            result = results[name] = run_stage(stage, log, sample=1 if name == "smoke" else options.sample)
            stored.write_text(json.dumps({"heading": heading, "results": results}, indent=1))
            (options.out / "report.md").write_text(report.markdown(heading, STAGES, results))
            print(", ".join(f"{result[key]} {key}" for key in ("passed", "failed", "skipped", "seconds")))
            print("".join(f"  {text}\n" for text in result["problems"][:5]) + result["timings"], end="", flush=True)
    print(f"The report is {options.out / 'report.md'}, and all that the stages printed is in log.txt beside it.")
    return 1 if any(results[name]["problems"] for name in names) else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the running stage's processes end too
    sys.exit(main(sys.argv[1:]))
