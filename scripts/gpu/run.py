"""Benchmarks, tests and tunes on this machine's GPU, offline, in stages that each end in time.

A step that has passed with these sources on this kind of card is not run again. The folder gets
summary.md, and gpu.tar.gz with that and every step's output. Both are current after each step.
"""

import argparse
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from scripts.gpu.stages import ROOT, Stage, stages

#: Seconds in which a step that is out of time may end by itself.
GRACE = 5
CARD = "import torch; print(torch.cuda.get_device_name(), 'with torch', torch.__version__)"
#: The first import compiles the binding.
READY = "import cplx_mlp; from cplx_kernels._runtime import backends; assert backends.binding"
INSTALL = "-m pip install --no-index --no-build-isolation --no-deps --editable ."


def digest() -> str:
    """Of the sources that a step's outcome depends on."""
    folders = "bench", "cplx_kernels", "csrc", "python", "tests"
    files = sorted(file for folder in folders for file in (ROOT / folder).rglob("*"))
    sources = (file.read_bytes() for file in files if file.suffix in (".py", ".cpp", ".h"))
    return hashlib.sha256(b"\0".join(sources)).hexdigest()[:12]


class Session:
    def __init__(self, out: Path, device: str, card: str) -> None:
        self.out, self.device, self.setting = out, device, f"{card}, sources {digest()}"
        self.stages = stages()

    def folder(self, stage: str, step: str) -> Path:
        return self.out / "steps" / stage / step

    def record(self, stage: str, step: str) -> dict:
        """Empty if the step has never ended."""
        path = self.folder(stage, step) / "outcome.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def is_done(self, stage: str, step: str) -> bool:
        record = self.record(stage, step)
        return record.get("outcome") == "passed" and record["setting"] == self.setting

    def run_step(self, stage: str, step: str, command: str, deadline: float, **more: str) -> bool:
        folder, start = self.folder(stage, step), time.monotonic()
        if deadline - start < GRACE + 1:
            print(f"{stage} {step}: no time is left, so run this stage again", flush=True)
            return False
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        words = [
            word.replace("{device}", self.device).replace("{out}", str(folder))
            for word in shlex.split(command)
        ]
        limit = ["timeout", f"--kill-after={GRACE}", f"{deadline - start - GRACE:.1f}"]
        with (folder / "output.txt").open("w") as output:
            status = subprocess.call(
                [*limit, sys.executable, "-u", *words],
                cwd=ROOT,
                env=os.environ | more,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        outcome = "passed" if status == 0 else f"FAILED with status {status}"
        if status and time.monotonic() >= deadline - GRACE - 0.1:
            outcome = "OUT OF TIME"
        seconds = round(time.monotonic() - start)
        record = {"outcome": outcome, "seconds": seconds, "setting": self.setting}
        (folder / "outcome.json").write_text(json.dumps(record) + "\n")
        print(f"{stage} {step}: {outcome} after {seconds} s", flush=True)
        return status == 0

    def set_up(self, deadline: float) -> bool:
        """It asks the machine and not the records, since a borrowed one may be new each time."""
        ready = "setup", "import", shlex.join(["-c", READY]), deadline
        return self.run_step(*ready) or (
            self.run_step("setup", "install", INSTALL, deadline, CPLX_KERNELS_REQUIRED="1")
            and self.run_step(*ready)
        )

    def run_stage(self, name: str, deadline: float) -> bool:
        steps, tests = self.stages[name]
        # A step that hangs must not keep the others from their turn, run after run.
        waiting = [step for step in steps if not self.is_done(name, step)]
        waiting.sort(key=lambda step: self.record(name, step).get("outcome") == "OUT OF TIME")
        print(f"{name}: {len(waiting)} of {len(steps)} steps to run", flush=True)
        more = {"OMP_NUM_THREADS": "1"} if tests else {}
        with ThreadPoolExecutor(len(os.sched_getaffinity(0)) if tests else 1) as pool:
            runs = [
                pool.submit(self.run_step, name, s, steps[s], deadline, **more) for s in waiting
            ]
            for _ in as_completed(runs):
                self.publish()
        return all(run.result() for run in runs)

    def summary(self) -> Iterator[str]:
        yield f"# {self.setting}\n\n| Stage | Step | Outcome | Seconds |\n|---|---|---|---|"
        outputs = []
        setup = Stage(dict.fromkeys(["install", "import"], ""), tests=True)
        for name, stage in {"setup": setup, **self.stages}.items():
            for step in stage.steps:
                record = self.record(name, step)
                outcome = record.get("outcome", "not run")
                if record and record["setting"] != self.setting:
                    outcome += f", but on {record['setting']}"
                yield f"| {name} | {step} | {outcome} | {record.get('seconds', '')} |"
                if record and not (stage.tests and record["outcome"] == "passed"):
                    lines = (self.folder(name, step) / "output.txt").read_text(errors="replace")
                    shown = "\n".join(lines.splitlines()[-30 if stage.tests else 0 :])
                    outputs.append(f"\n## {name} {step}: {outcome}\n\n```\n{shown}\n```")
        yield from outputs

    def publish(self) -> None:
        (self.out / "summary.md").write_text("\n".join(self.summary()) + "\n")
        ended = [path.parent for path in self.out.glob("steps/*/*/outcome.json")]
        draft = self.out / "gpu.tar.gz.partial"
        with tarfile.open(draft, "w:gz") as archive:
            for path in (self.out / "summary.md", *sorted(ended)):
                archive.add(path, path.relative_to(self.out))
        draft.replace(self.out / "gpu.tar.gz")


def main(arguments: list[str] | None = None) -> int:
    start, names = time.monotonic(), list(stages())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"setup, {', '.join(names)} (default: all)")
    parser.add_argument("--out", type=Path, required=True, help="folder for the results")
    parser.add_argument("--minutes", type=float, default=8, help="for each stage (default: 8)")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses")
    options = parser.parse_args(arguments)
    if unknown := set(options.stages) - {"setup", *names}:
        parser.error(f"unknown stage {', '.join(unknown)}; choose from setup, {', '.join(names)}")
    card = "A rehearsal on the CPU"
    if options.device == "cuda":
        found = subprocess.run([sys.executable, "-c", CARD], capture_output=True, text=True)
        if found.returncode:
            parser.error(f"torch sees no GPU here: {found.stderr.strip().splitlines()[-1]}")
        card = found.stdout.strip()
    session, seconds = Session(options.out.resolve(), options.device, card), 60 * options.minutes
    # The setup counts against the first stage, so that a command with one stage ends in time.
    passed = [session.set_up(start + seconds)]
    for name in names if passed[0] else []:
        if name in options.stages or not options.stages:
            passed.append(session.run_stage(name, start + seconds))
            start = time.monotonic()
    session.out.mkdir(parents=True, exist_ok=True)
    session.publish()
    print(f"Read {session.out / 'summary.md'}, and take {session.out / 'gpu.tar.gz'} with you.")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
