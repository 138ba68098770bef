# mypy: disable-error-code="import"
"""Trains a small language model with TRL's GRPO trainer on the CPU, with rewards from dsec.

Usage: DSEC_TOKEN=SECRET python3 train.py FOLDER

The model completes one-line Python functions, and dsec tests each in a sandbox. If you kill this
program, the same command goes on from the newest checkpoint in FOLDER.
"""

import json
import sys
from pathlib import Path
from typing import Any

import dsec
import torch
from dsec.plugins.trl import DsecJob
from transformers import AutoModelForCausalLM
from trl import GRPOConfig, GRPOTrainer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRAINED_LAYERS = 4  # The others are frozen, which makes a step on a CPU much faster.


def load_model() -> Any:
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    model.requires_grad_(False)
    model.model.layers[-TRAINED_LAYERS:].requires_grad_(True)
    return model


def newest_whole_checkpoint(folder: Path) -> str | None:
    """The trainer writes its state last, so a checkpoint that a kill interrupted has none."""
    steps = {}
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        try:
            steps[json.loads(state.read_text())["global_step"]] = str(state.parent)
        except json.JSONDecodeError:
            print(f"{state.parent} is incomplete", file=sys.stderr)
    return steps[max(steps)] if steps else None


def train(job: DsecJob, folder: Path) -> None:
    def tests_pass(completions: list[str], **more: Any) -> list[float | None]:
        first_lines = [text.partition("\n")[0] for text in completions]
        return job.reward(first_lines, **more)

    settings = GRPOConfig(
        output_dir=str(folder),
        max_steps=12,
        per_device_train_batch_size=32,  # Each step has all four tasks.
        num_generations=8,
        max_completion_length=10,
        learning_rate=3e-4,
        save_steps=4,
        save_total_limit=2,
        logging_steps=1,
        report_to="none",
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
    )
    trainer = GRPOTrainer(
        model=load_model(),
        reward_funcs=tests_pass,
        train_dataset=job.dataset(conversational=False),
        args=settings,
    )
    trainer.train(resume_from_checkpoint=newest_whole_checkpoint(folder))
    trainer.save_model()
    trainer.save_state()
    for entry in trainer.state.log_history:
        if "reward" in entry:
            print(f"step {entry['step']}: mean reward {entry['reward']:.2f}")


def main(folder: Path) -> None:
    with dsec.Client() as client:
        # The job outlives this program. Its key finds it again, and resumes it if need be.
        manifest = Path(__file__).with_name("eval.toml")
        hosted = client.start_job(manifest, key=str(folder), listen="127.0.0.1:0")
    if hosted.url is None:
        sys.exit(f"the run in {folder} has ended as job {hosted.id}; name a new folder")
    with DsecJob(hosted.url) as job:
        train(job, folder)
    with dsec.Trainer(hosted.url) as trainer:
        trainer.close_job()
    hosted.wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
