"""llama.cpp's server on loopback, with a small real model."""

import json
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from tests.support.kills import until
from tests.support.requirements import free_port

SMALL, LARGER = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"
SUMS = [(3, 4), (25, 17), (9, 60)]
# The model was not trained to call tools, so the template shows it three worked sums.
EXAMPLES = "".join(
    f"<|im_start|>user\nWhat is {a} plus {b}?<|im_end|>\n<|im_start|>assistant\n<tool_call>\n"
    f'{{"name": "calculator", "arguments": {{"a": {a}, "b": {b}}}}}\n</tool_call><|im_end|>\n'
    f"<|im_start|>user\n<tool_response>\n{a + b}\n</tool_response><|im_end|>\n"
    f"<|im_start|>assistant\nThe answer is {a + b}.<|im_end|>\n"
    for a, b in SUMS
)
TEMPLATE = (
    "{{ '<|im_start|>system\n' }}{% if messages[0].role == 'system' %}{{ messages[0].content }}{% endif %}"
    "{% for tool in tools or [] %}{{ '\n' ~ (tool | tojson) }}{% endfor %}{{ '<|im_end|>\n' }}"
    f"{{{{ '{EXAMPLES}' }}}}"
    "{% for m in messages if m.role != 'system' %}"
    "{% if m.role == 'tool' %}{{ '<|im_start|>user\n<tool_response>\n' ~ m.content ~ '\n</tool_response>' }}"
    "{% else %}{{ '<|im_start|>' ~ m.role ~ '\n' ~ (m.content or '') }}{% endif %}"
    '{% for call in m.tool_calls or [] %}{{ \'<tool_call>\n{"name": "\' ~ call.function.name ~ \'", "arguments": \' '
    "~ (call.function.arguments | tojson) ~ '}\n</tool_call>' }}{% endfor %}{{ '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


def convert(model, path):
    import gguf
    import numpy
    import safetensors
    from huggingface_hub import hf_hub_download

    names = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
    config, _, _, weights = [Path(hf_hub_download(model, name)) for name in names]
    sizes = json.loads(config.read_bytes())
    heads, key_heads = sizes["num_attention_heads"], sizes["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(sizes["num_hidden_layers"])
    writer.add_context_length(sizes["max_position_embeddings"])
    writer.add_embedding_length(sizes["hidden_size"])
    writer.add_feed_forward_length(sizes["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(sizes["rms_norm_eps"])
    writer.add_rope_freq_base(sizes["rope_theta"])
    tokenizer = json.loads(config.with_name("tokenizer.json").read_bytes())
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(config.parent, load_merges=True).add_to_gguf(writer)
    renamed = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, sizes["num_hidden_layers"])
    for name, tensor in safetensors.deserialize(weights.read_bytes()):
        # bfloat16 is the upper half of a float32.
        values = (numpy.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
        if count := {"q_proj": heads, "k_proj": key_heads}.get(name.split(".")[-2]):
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(renamed.get_name(name, [".weight"]), values.astype("<f2" if values.ndim > 1 else "<f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def is_ready(url):
    try:
        return urllib.request.urlopen(f"{url}/models").status == 200
    except OSError:
        return False


@contextmanager
def llama_server(folder, model=SMALL, *, worked_sums=True, context=2048):
    """Serves `model` as "smollm2", and yields the base URL. The converted model is kept in `folder` for reuse."""
    program = shutil.which("llama-server")
    assert program, "llama-server is not on the PATH"
    weights = folder / f"{model.rpartition('/')[2]}.gguf"
    if not weights.exists():
        convert(model, unfinished := weights.with_suffix(".part"))
        unfinished.rename(weights)
    port = free_port()
    (template := folder / f"chat-{port}.jinja").write_text(TEMPLATE if worked_sums else TEMPLATE.replace(EXAMPLES, ""))
    options = ["--jinja", "--chat-template-file", template, "--alias", "smollm2", "-c", context]
    with subprocess.Popen(
        map(str, [program, "-m", weights, "--host", "127.0.0.1", "--port", port, *options])
    ) as server:
        try:
            url = f"http://127.0.0.1:{port}/v1"
            until(lambda: is_ready(url))
            yield url
        finally:
            server.kill()
