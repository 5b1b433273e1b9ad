"""BPE and Unigram beside their peers, in one run, with the ids checked equal.

python benches/families.py FILE.parquet [--model ID...] [--rounds N] [--warm] [--only kernel|offsets|job]
"""

import argparse
import json
import tempfile
from pathlib import Path

import engines
from common import tokenizer_file
from peers import KERNELS, compare_jobs, compare_kernels

MODELS = ["FacebookAI/roberta-base", "answerdotai/ModernBERT-base", "FacebookAI/xlm-roberta-base"]
PEERS = {"BPE": ["gigatoken", "fastokens"], "Unigram": ["splintr", "tokie"]}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--model", nargs="+", default=MODELS)
    parser.add_argument("--binary", default="wordpiece")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--warm", action="store_true", help="time the last third of the file, after the rest")
    parser.add_argument("--only", nargs="+", choices=[*KERNELS, "job"], default=["kernel", "job"])
    args = parser.parse_args()
    engines.install_new_tokenizers()
    for model in args.model:
        print(model, end="\n\n")
        stored = json.loads(Path(tokenizer_file(model)).read_bytes())
        peers = PEERS["BPE" if "merges" in stored["model"] else "Unigram"]
        names = KERNELS | {"kernel": ["wordpiece-arrow", *peers, "tokenizers 1.0", "tokenizers 0.23"]}
        with tempfile.TemporaryDirectory() as folder:
            # Not every library applies a template.
            file = Path(folder, "tokenizer.json")
            file.write_text(json.dumps(stored | {"post_processor": None}))
            for part in args.only:
                if part == "job":
                    compare_jobs(args.binary, args.source, str(file), args.threads, args.rounds, has_nanotoken=False)
                else:
                    compare_kernels(names[part], args.source, str(file), args.rounds, args.warm)
