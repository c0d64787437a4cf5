"""SmolLM2 on llama.cpp's server. Its makers publish no GGUF file of this size, so one is made from their weights."""

import json
import re
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from loadtest.broker import free_port
from tests.helpers import until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_INSTALL = ["micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge"]


@contextmanager
def served(cache: Path):
    """Gives the endpoint's address. The program and the model are kept in `cache`."""
    program, model, port = cache / "llama" / "bin" / "llama-server", cache / "model.gguf", free_port()
    if not program.exists():
        subprocess.run([*_INSTALL, "--prefix", cache / "llama", "llama.cpp=*=cpu*"], check=True)
    if not model.exists():
        _convert(Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"])), cache / "draft.gguf")
        (cache / "draft.gguf").rename(model)
    flags = f"--host 127.0.0.1 --port {port} --threads 1 --parallel 1 --ctx-size 1024 --log-disable"
    with subprocess.Popen([program, "--model", model, *flags.split()]) as server:
        try:
            until(lambda: server.poll() is not None or _is_ready(port), "the model is loaded")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_ready(port):
    with (
        suppress(OSError),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/health", timeout=5),
    ):
        return True


def _convert(folder, output):
    config, tokenizer, chat = (
        json.loads((folder / f"{name}.json").read_bytes()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    width, heads, layers = config["hidden_size"], config["num_attention_heads"], config["num_hidden_layers"]
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in load_file(folder / "model.safetensors").items():
        if re.search("[qk]_proj", name):
            # llama.cpp rotates neighbouring rows of a head, where transformers pairs its two halves.
            tensor = tensor.unflatten(0, (-1, 2, width // heads // 2)).transpose(1, 2).flatten(0, 2)
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.dim() == 2 else "F32"]
        array = gguf.quantize(tensor.float().numpy(), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
