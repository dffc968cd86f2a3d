"""PyTorch's side of the measure of generation: `generate.py FOLDER TEXT TOKENS`."""

import json
import sys
import time

import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM


def main(folder: str, text: str, count: int) -> None:
    tokenizer, model = Tokenizer.from_file(f"{folder}/tokenizer.json"), AutoModelForCausalLM.from_pretrained(folder)
    prompt = torch.tensor([tokenizer.encode(text).ids])
    # The first pass maps the weights in, and is not timed.
    for length in (2, count):
        start = time.perf_counter()
        tokens = model.generate(prompt, do_sample=False, max_new_tokens=length, eos_token_id=None)
    ms = 1000 * (time.perf_counter() - start)
    print(json.dumps({"ms": ms, "text": tokenizer.decode(tokens[0].tolist(), skip_special_tokens=False)}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
