"""Small seeded language models, in folders as Optimum writes them."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH, HEADS, HEAD, LAYERS, POSITIONS = 64, 4, 16, 2, 512
END = 256
VOCABULARY = 257
TEMPLATE = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{{ eos_token }}{% endfor %}[bot]"


class Builder:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs, self.outputs = [], [], [], []

    def constant(self, value):
        value = np.asarray(value)
        value = value.astype(np.float32) if value.dtype == np.float64 else value
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, op, *inputs, out=None, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = f"{op}{len(self.nodes)}"
        outputs = out or [name]
        self.nodes.append(helper.make_node(op, names, outputs, name, **attributes))
        return outputs[0]

    def weights(self, rows, columns):
        return self.random.normal(size=(rows, columns)) / np.sqrt(rows)

    def port(self, ports, name, kind, shape):
        ports.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def cache(self, layer, heads):
        """The names of a layer's past keys and values, and of its present ones."""
        names = [f"{layer}.key", f"{layer}.value"]
        past, present = ["batch", heads, "past", HEAD], ["batch", heads, "total", HEAD]
        return (
            [
                self.port(self.inputs, f"past_key_values.{n}", TensorProto.FLOAT, past)
                for n in names
            ],
            [self.port(self.outputs, f"present.{n}", TensorProto.FLOAT, present) for n in names],
        )


def by_heads(g, x, heads):
    return g("Transpose", g("Reshape", x, [0, 0, heads, HEAD]), perm=[0, 2, 1, 3])


def causal_bias(g, window):
    total, rows = (g("Gather", g("Shape", name), 1) for name in ("attention_mask", "input_ids"))
    keys = g("Range", 0, total, 1)
    age = g("Sub", g("Unsqueeze", g("Range", g("Sub", total, rows), total, 1), [1]), keys)
    is_seen = g("And", g("GreaterOrEqual", age, 0), g("Less", age, window))
    is_seen = g("And", is_seen, g("Cast", "attention_mask", to=TensorProto.BOOL))
    return g("Where", is_seen, 0.0, -np.inf)


def attend(g, layer, queries, fresh, shared_heads, bias):
    past, present = g.cache(layer, shared_heads)
    keys, values = (g("Concat", past[i], fresh[i], axis=2, out=[present[i]]) for i in range(2))
    if shared_heads < HEADS:
        copies = [1, 1, HEADS // shared_heads, 1, 1]
        keys, values = (
            g("Reshape", g("Expand", g("Unsqueeze", x, [2]), copies), [1, HEADS, -1, HEAD])
            for x in (keys, values)
        )
    scores = g("MatMul", queries, g("Transpose", keys, perm=[0, 1, 3, 2]))
    shares = g("Softmax", g("Add", g("Div", scores, np.sqrt(HEAD)), bias), axis=-1)
    return g("Reshape", g("Transpose", g("MatMul", shares, values), perm=[0, 2, 1, 3]), [0, 0, -1])


def rms_norm(g, x):
    power = g("ReduceMean", g("Pow", x, 2.0), [-1])
    unit = g("Div", x, g("Sqrt", g("Add", power, 1e-5)))
    return g("Mul", unit, g.random.uniform(0.5, 1.5, WIDTH))


FREQUENCIES = 10000.0 ** -(np.arange(0, HEAD, 2) / HEAD)


def rotate(g, x, angles):
    low, high = g("Slice", x, [0], [HEAD // 2], [3]), g("Slice", x, [HEAD // 2], [HEAD], [3])
    turned = g("Mul", g("Concat", g("Neg", high), low, axis=3), g("Sin", angles))
    return g("Add", g("Mul", x, g("Cos", angles)), turned)


def llama_layers(g, x, product, attention):
    for layer in range(LAYERS):
        normal = rms_norm(g, x)
        parts = [product(normal, WIDTH, heads * HEAD) for heads in (HEADS, 2, 2)]
        x = g("Add", x, product(attention(layer, *parts), WIDTH, WIDTH))
        normal = rms_norm(g, x)
        gate = product(normal, WIDTH, 96)
        hidden = g("Mul", g("Mul", gate, g("Sigmoid", gate)), product(normal, WIDTH, 96))
        x = g("Add", x, product(hidden, 96, WIDTH))
    return rms_norm(g, x)


def llama(g, x, window):
    """Rotary positions, heads that share keys, and a gate."""
    bias = causal_bias(g, window)
    positions = g("Unsqueeze", g("Cast", "position_ids", to=TensorProto.FLOAT), [1, 3])
    angles = g("Mul", positions, np.tile(FREQUENCIES, 2))

    def attention(layer, queries, keys, values):
        fresh = rotate(g, by_heads(g, keys, 2), angles), by_heads(g, values, 2)
        return attend(g, layer, rotate(g, by_heads(g, queries, HEADS), angles), fresh, 2, bias)

    return llama_layers(g, x, lambda x, *shape: g("MatMul", x, g.weights(*shape)), attention)


def gpt2(g, x, window):
    """A table of positions, LayerNormalization, and biases."""

    def norm(x):
        return g("LayerNormalization", x, *g.random.normal([[1], [0]], 0.1, (2, WIDTH)))

    def dense(x, rows, columns):
        flat = g("Reshape", x, [-1, rows])
        y = g("Gemm", flat, g.weights(rows, columns), g.random.normal(0, 0.1, columns))
        return g("Reshape", y, [1, -1, columns])

    bias = causal_bias(g, window)
    x = g("Add", x, g("Gather", g.random.normal(0, 0.2, (POSITIONS, WIDTH)), "position_ids"))
    for layer in range(LAYERS):
        parts = [f"{name}{layer}" for name in "qkv"]
        g("Split", dense(norm(x), WIDTH, 3 * WIDTH), axis=2, num_outputs=3, out=parts)
        queries, *fresh = (by_heads(g, part, HEADS) for part in parts)
        x = g("Add", x, dense(attend(g, layer, queries, fresh, HEADS, bias), WIDTH, WIDTH))
        x = g("Add", x, dense(g("Gelu", dense(norm(x), WIDTH, 128)), 128, WIDTH))
    return norm(x)


def fused(g, x, _window):
    """As onnxruntime's model builder writes one: MatMulNBits, and GroupQueryAttention."""
    ones = g("Cast", g("ReduceSum", "attention_mask", [1], keepdims=0), to=TensorProto.INT32)
    last, total = g("Sub", ones, np.int32(1)), g("Gather", ones, 0)
    angles = np.arange(POSITIONS)[:, None] * FREQUENCIES
    waves = g.constant(np.cos(angles)), g.constant(np.sin(angles))

    def product(x, rows, columns):
        groups = rows // 32
        inputs = [g.random.integers(0, 256, (columns, groups, 16), np.uint8)]
        inputs.append(g.random.uniform(0.1, 0.3, columns * groups) / np.sqrt(rows))
        if columns == WIDTH:
            inputs.append(
                g.random.choice([0x78, 0x87, 0x97], columns * -(-groups // 2)).astype("B")
            )
        shape = {"K": rows, "N": columns, "bits": 4, "block_size": 32}
        return g("MatMulNBits", x, *inputs, domain="com.microsoft", **shape)

    def attention(layer, *parts):
        past, present = g.cache(layer, 2)
        attributes = {"num_heads": HEADS, "kv_num_heads": 2, "do_rotary": 1}
        inputs, out = [*parts, *past, last, total, *waves], [f"attended{layer}", *present]
        return g("GroupQueryAttention", *inputs, out=out, domain="com.microsoft", **attributes)

    return llama_layers(g, x, product, attention)


def write_tokenizer(folder):
    """A token for each byte."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [*map(chr, visible), *map(chr, range(256, 256 + 256 - len(visible)))]
    by_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": END, "content": "<end>", "special": True, **flags}],
        "pre_tokenizer": by_bytes,
        "decoder": by_bytes,
        "model": {"type": "BPE", "vocab": {x: i for i, x in enumerate(letters)}, "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"chat_template": TEMPLATE, "eos_token": "<end>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def write_folder(folder, body=llama, *, tied=True, window=POSITIONS, seed=0):
    g = Builder(seed)
    g.port(g.inputs, "input_ids", TensorProto.INT64, ["batch", "rows"])
    g.port(g.inputs, "attention_mask", TensorProto.INT64, ["batch", "total"])
    if body is not fused:
        g.port(g.inputs, "position_ids", TensorProto.INT64, ["batch", "rows"])
    g.port(g.outputs, "logits", TensorProto.FLOAT, ["batch", "rows", VOCABULARY])
    table = g.constant(g.random.normal(0, 0.3, (VOCABULARY, WIDTH)))
    x = body(g, g("Gather", table, "input_ids"), window)
    head = g("Transpose", table) if tied else 2 * g.weights(WIDTH, VOCABULARY)
    g("MatMul", x, head, out=["logits"])
    graph = helper.make_graph(g.nodes, "decoder", g.inputs, g.outputs, g.constants)
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    folder.mkdir(parents=True)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "model.onnx")
    config = {"max_position_embeddings": POSITIONS, "eos_token_id": END}
    (folder / "config.json").write_text(json.dumps(config))
    write_tokenizer(folder)
    return folder
