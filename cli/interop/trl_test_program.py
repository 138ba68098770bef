"""Runs with TRL's Python, for trl_test.py: one step of GRPOTrainer, whose model follows scripts."""

import json
import os
import sys
from pathlib import Path

import torch
from dsec.plugins.trl import DsecJob
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from transformers.utils import get_json_schema
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen2_5_chat_template

RANK, PROCESSES = (
    int(os.environ.get("RANK", "0")),
    int(os.environ.get("WORLD_SIZE", "1")),
)
START_OF_REPLY = "<|im_start|>assistant\n"


def scripted_model(tokenizer, scripts):
    """A small random model. Only its sampling is replaced: rollout N gives the replies of script N."""

    def next_reply(index, conversation):
        replies = conversation.split(START_OF_REPLY)[1:-1]
        if not replies:
            return scripts[index][0]
        [script] = (each for each in scripts if replies[0].startswith(each[0]))
        return script[len(replies)]

    def generate(input_ids, **_):
        texts = tokenizer.batch_decode(input_ids)
        replies = [next_reply(*each) + tokenizer.eos_token for each in enumerate(texts)]
        new = tokenizer(
            replies, padding=True, padding_side="right", return_tensors="pt"
        )
        return torch.cat([input_ids, new.input_ids], dim=1)

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    model = LlamaForCausalLM(
        LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    )
    model.generate = generate
    return model


def train_one_step(url, task, scripts):
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.chat_template = qwen2_5_chat_template  # Its own has no place for tools.
    share = len(scripts) // PROCESSES

    def constant(completions, **_):
        return [1.0] * len(completions)

    job = DsecJob(url)
    trainer = GRPOTrainer(
        model=scripted_model(tokenizer, scripts[RANK * share : (RANK + 1) * share]),
        processing_class=tokenizer,
        train_dataset=job.dataset().filter(lambda row: row["task"] == task),
        reward_funcs=[job.reward, constant],
        environment_factory=job.environment,
        args=GRPOConfig(
            output_dir="trained",
            max_steps=1,
            per_device_train_batch_size=share,
            num_generations=len(scripts),
            max_completion_length=400,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
            bf16=False,
        ),
    )
    trainer.train()
    return {
        "tools": [get_json_schema(tool)["function"] for tool in trainer.tools],
        "rewards": list(trainer._logs["rewards"]["reward"]),
        "advantages": list(trainer._logs["advantages"]),
        "completions": list(trainer._logs["completion"]),
        "metrics": trainer.state.log_history[0],
    }


if __name__ == "__main__":
    result = train_one_step(**json.loads(sys.argv[1]))
    if RANK == 0:
        Path("result.json").write_text(json.dumps(result))
