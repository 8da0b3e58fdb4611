"""Train a small Chinese GPT-Neo, laid out as Mengzi is, for tests and simulations.

    python tests/small_chinese_model.py DATA FOLDER [--steps N]

DATA holds `text_zh/*.txt` and `mengzi_tokenizer/mengzi_gpt.model`. FOLDER then serves as
`--set target.language_model=FOLDER`.
"""

import argparse
import shutil
from pathlib import Path

import torch
from sentencepiece import SentencePieceProcessor
from torch.nn import functional
from transformers import GPTNeoConfig, GPTNeoForCausalLM

from neurolit.core.device import choose_compute
from neurolit.core.progress import progress
from neurolit.readers.units import split_text

LENGTH, BATCH, WIDTH = 48, 16, 96


def read_tokens(folder: Path, pieces: SentencePieceProcessor) -> torch.Tensor:
    """Tokenize the texts one character at a time and without punctuation, as the decoder does."""
    files = [path for path in sorted(folder.glob("*.txt")) if "licence" not in path.name.lower()]
    characters = split_text("".join(path.read_text("utf-8") for path in files), "character")
    tokens = {character: pieces.encode(character) for character in set(characters)}
    return torch.tensor([token for character in characters for token in tokens[character]])


def train(data: Path, folder: Path, steps: int = 1500) -> list[float]:
    """Write the model into `folder`, and return the loss of each step."""
    tokenizer_file = data / "mengzi_tokenizer" / "mengzi_gpt.model"
    pieces = SentencePieceProcessor(model_file=str(tokenizer_file))
    # Only the rows of tokens that occur are trained: a tenth of the output layer's work.
    used, text = read_tokens(data / "text_zh", pieces).unique(return_inverse=True)
    torch.manual_seed(0)
    config = GPTNeoConfig(
        vocab_size=len(used),
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_heads=2,
        num_layers=10,
        attention_types=[[["global", "local"], 5]],
        max_position_embeddings=LENGTH,
        bos_token_id=pieces.bos_id(),
        eos_token_id=pieces.eos_id(),
    )
    compute = choose_compute()
    model = GPTNeoForCausalLM(config).to(compute.device)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, steps, pct_start=0.1)
    losses = []
    for _ in progress(range(steps), "Training", "step"):
        starts = torch.randint(len(text) - LENGTH, (BATCH, 1))
        batch = text[starts + torch.arange(LENGTH + 1)].to(compute.device)
        with compute.autocast():
            logits = model(batch[:, :-1], use_cache=False).logits
            loss = functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())

    # Tokens that never occurred become like the rarest one. The table is longer than the tokenizer.
    config.vocab_size = len(pieces) + 48
    weights = model.cpu().state_dict()
    trained = weights["lm_head.weight"]
    table = trained[text.bincount().argmin()] + 0.02 * torch.randn(config.vocab_size, WIDTH)
    table[used] = trained
    weights["lm_head.weight"] = weights["transformer.wte.weight"] = table
    config.save_pretrained(folder)
    torch.save(weights, folder / "pytorch_model.bin")
    shutil.copyfile(tokenizer_file, folder / tokenizer_file.name)
    return losses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=1500)
    losses = train(**vars(parser.parse_args()))
    print(
        f"Training loss: {losses[0]:.2f} at first, {torch.tensor(losses[-50:]).mean():.2f} at last"
    )
