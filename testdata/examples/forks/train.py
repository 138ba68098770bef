"""Reinforcement learning in small: groups of forks from one state, a preemption, and rewards.

    python3 train.py STATE.json --preempt   # dies in the middle of a group, with exit code 75
    python3 train.py STATE.json             # carries on with the same sandboxes

The policy is a softmax over four patches, in place of a model. It needs the image "python".
"""

import argparse
import asyncio
import json
import math
import os
import random
import secrets
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

import dsec

GROUP = 8
ROUNDS = 6
LEARNING_RATE = 0.5
BUGGY = "def median(xs):\n    return xs[len(xs) // 2]\n"
PATCHES = [
    "xs[0]",
    "sorted(xs)[len(xs) // 2]",
    "sum(xs) / len(xs)",
    "(sorted(xs)[len(xs) // 2] + sorted(xs)[(len(xs) - 1) // 2]) / 2",
]
CASES = [([9, 1, 2], 2), ([7], 7), ([1, 2, 3, 10], 2.5), ([8, 1, 2, 1], 1.5)]


@dataclass
class State:
    """What a trainer would keep with its checkpoint."""

    run: str = field(default_factory=lambda: secrets.token_hex(4))
    round: int = 0
    logits: list[float] = field(default_factory=lambda: [0.0] * len(PATCHES))

    def save(self, file: Path) -> None:
        draft = file.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(file)


async def act(fork: dsec.AsyncSandbox, patch: str) -> None:
    # It appends, so a second run would show. Under its operation id, it runs only once.
    script = 'echo "def median(xs): return $PATCH" >> median.py'
    await fork.exec(script, env={"PATCH": patch}, timeout=10, operation="step-1")


async def reward(client: dsec.AsyncClient, fork: dsec.AsyncSandbox) -> float:
    """Only the file comes along, to a fresh sandbox that never sees the right answers."""
    code = await fork.read_file("median.py")
    assert code.count(b"def median") == 2, "the step ran once"
    inputs = [numbers for numbers, _ in CASES]
    program = f"from median import median\nfor xs in {inputs}: print(float(median(xs)))"
    called = await client.call(
        "python", ["python3", "-c", program], files={"median.py": code}, timeout=10
    )
    answers = zip(called.result.stdout.split(), CASES)
    return sum(given == str(float(right)) for given, (_, right) in answers) / len(CASES)


async def train(file: Path, preempt: bool) -> None:
    state = State(**json.loads(file.read_text())) if file.exists() else State()
    state.save(file)
    async with dsec.AsyncClient() as client:
        # After a restart, these operation ids find the same sandbox and the same forks.
        root = await client.create("python", operation=f"{state.run}/root")
        await root.write_file("median.py", BUGGY)
        while state.round < ROUNDS:
            weights = [math.exp(logit) for logit in state.logits]
            actions = random.Random(state.round).choices(
                range(len(PATCHES)), weights, k=GROUP
            )
            forks = await root.fork(GROUP, operation=f"round-{state.round}")
            await asyncio.gather(*(act(f, PATCHES[a]) for f, a in zip(forks, actions)))

            if preempt and state.round == 2:
                await asyncio.gather(*(fork.pause() for fork in forks))
                print(
                    f"preempted in round 2, with {len(forks)} forks paused", flush=True
                )
                os._exit(os.EX_TEMPFAIL)

            rewards = await asyncio.gather(*(reward(client, fork) for fork in forks))
            mean, spread = statistics.mean(rewards), statistics.pstdev(rewards) or 1
            for action, earned in zip(actions, rewards):
                state.logits[action] += LEARNING_RATE * (earned - mean) / spread
            print(f"round {state.round}: mean reward {mean:.2f}")
            state.round += 1
            state.save(file)
            await asyncio.gather(*(fork.stop() for fork in forks))
        await root.stop()
    print("best patch:", PATCHES[state.logits.index(max(state.logits))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description="Trains a toy policy in forked sandboxes."
    )
    parser.add_argument(
        "state", type=Path, help="the trainer's checkpoint; made if absent"
    )
    parser.add_argument(
        "--preempt", action="store_true", help="die in the middle of a group"
    )
    arguments = parser.parse_args()
    asyncio.run(train(arguments.state, arguments.preempt))
