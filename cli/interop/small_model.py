"""Downloads a small real model and writes it in llama.cpp's format, without PyTorch."""

import json
import struct
from pathlib import Path
from typing import Any

import gguf  # type: ignore[import]
import numpy  # type: ignore[import]
from huggingface_hub import hf_hub_download  # type: ignore[import]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _download(name: str) -> Path:
    return Path(hf_hub_download(MODEL, name))


def _read_weights() -> dict[str, Any]:
    """A safetensors file is the length of a JSON index, the index, and here bfloat16 numbers."""
    content = _download("model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    index = json.loads(content[8:start])
    index.pop("__metadata__", None)
    weights = {}
    for name, entry in index.items():
        first, end = (start + offset for offset in entry["data_offsets"])
        halves = numpy.frombuffer(content[first:end], "<u2").astype("<u4")
        weights[name] = (halves << 16).view("<f4").reshape(entry["shape"])
    return weights


def _add_tokenizer(writer: Any, config: dict[str, Any]) -> None:
    tokenizer = json.loads(_download("tokenizer.json").read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [kinds.CONTROL if t in special else kinds.NORMAL for t in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    settings = json.loads(_download("tokenizer_config.json").read_bytes())
    writer.add_chat_template(settings["chat_template"])


def write_gguf(file: Path) -> None:
    config = json.loads(_download("config.json").read_bytes())
    heads = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    draft = file.with_suffix(".draft")
    writer = gguf.GGUFWriter(draft, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_tokenizer(writer, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in _read_weights().items():
        # Rotary embeddings pair neighbouring rows in llama.cpp, and a head's two halves here.
        if count := heads.get(name.split(".")[-2]):
            halves = weight.reshape(count, 2, -1, weight.shape[1])
            weight = halves.swapaxes(1, 2).reshape(weight.shape)
        new_name = names.get_name(name, try_suffixes=(".weight",))
        if weight.ndim == 1:
            writer.add_tensor(new_name, weight)
        else:
            eight_bits = gguf.GGMLQuantizationType.Q8_0
            packed = gguf.quantize(weight, eight_bits)
            writer.add_tensor(new_name, packed, raw_dtype=eight_bits)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.rename(file)
