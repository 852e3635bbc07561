import argparse
import importlib
import sys

REPORTS = {"offline": "what can be known without a GPU", "timing": "times on this machine's GPU"}

parser = argparse.ArgumentParser(prog="python -m benchmarks.cuda")
parser.add_argument("report", choices=REPORTS, help="; ".join(f"{name}: {text}" for name, text in REPORTS.items()))
sys.exit(importlib.import_module(f"benchmarks.cuda.{parser.parse_args().report}").run())
