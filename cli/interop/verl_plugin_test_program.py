"""Runs with verl's Python, for verl_plugin_test.py, and writes its findings to result.json.

The configuration, the data set and the workers are verl's own. The workers run in this process
instead of Ray's, and a script stands in for the inference server, which would need a GPU.
"""

import asyncio
import json
import sys
from pathlib import Path

import hydra
import torch
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer
from verl import DataProto
from verl.experimental.agent_loop import AgentLoopWorker
from verl.experimental.reward_loop import RewardLoopWorker
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
from verl.workers.rollout.replica import TokenOutput

START_OF_REPLY = "<|im_start|>assistant\n"


class ScriptedServer:
    def __init__(self, tokenizer):
        self.tokenizer = tokenizer
        self.replies = []

    async def generate(self, prompt_ids, **_):
        turn = self.tokenizer.decode(prompt_ids).count(START_OF_REPLY) - 1
        ids = self.tokenizer.encode(self.replies[turn] + self.tokenizer.eos_token)
        return TokenOutput(token_ids=ids, log_probs=[-0.5] * len(ids))


def load_config(overrides, chat_template):
    patterns = ["*.json", "merges.txt"]
    model = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns
    )
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template = chat_template
    tokenizer.save_pretrained("tokenizer")
    model_settings = [
        f"actor_rollout_ref.model.path='{model}'",
        "actor_rollout_ref.model.tokenizer_path=tokenizer",
        "actor_rollout_ref.rollout.name=vllm",
        "data.max_prompt_length=1500",
        "data.filter_overlong_prompts=false",
    ]
    with hydra.initialize_config_module("verl.trainer.config", version_base=None):
        return hydra.compose("ppo_trainer", model_settings + overrides)


async def run_case(agent_worker, reward_worker, row, replies):
    agent_worker.llm_client.replies = replies
    batch = await agent_worker.generate_sequences(
        DataProto.from_single_dict(collate_fn([row]))
    )
    response, mask = batch.batch["responses"][0], batch.batch["response_mask"][0]
    decode = agent_worker.tokenizer.decode
    if "rm_scores" in batch.batch:
        reward = batch.batch["rm_scores"].sum().item()
    else:
        reward = (await reward_worker.compute_score(batch))["reward_score"]
    return {
        "reward": reward,
        "prompt": decode(batch.batch["prompts"][0], skip_special_tokens=True),
        "trained": decode(torch.masked_select(response, mask.bool())),
        "response": decode(response, skip_special_tokens=True),
        "rollout": batch.non_tensor_batch.get("dsec_rollout", [None])[0],
    }


async def run_cases(overrides, chat_template, cases):
    """Each case is a task and the model's replies. One that raises gives its exception."""
    config = load_config(overrides, chat_template)
    server = ScriptedServer(AutoTokenizer.from_pretrained("tokenizer"))
    agent_worker, reward_worker = (
        AgentLoopWorker(config, server),
        RewardLoopWorker(config),
    )
    dataset = RLHFDataset(config.data.train_files, server.tokenizer, config.data)
    rows = {row["reward_model"]["ground_truth"]: row for row in dataset}
    results = []
    for task, replies in cases:
        try:
            results.append(
                await run_case(agent_worker, reward_worker, rows[task], replies)
            )
        except Exception as failure:  # noqa: BLE001 (the test reports it)
            results.append({"raised": f"{type(failure).__name__}: {failure}"})
    return results


if __name__ == "__main__":
    result = asyncio.run(run_cases(**json.load(sys.stdin)))
    Path("result.json").write_text(json.dumps(result))
