"""Small stand-ins for published models. Their one layer passes each word's vector on, so their answers are known."""

import json
from pathlib import Path

import torch
import transformers
from samples import FILLER, TOPICS, write

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "which", "query", ":", *FILLER, *sum(TOPICS.values(), [])]
SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}


def save_tokenizer(folder):
    tokenizer = transformers.BertTokenizer({word: place for place, word in enumerate(WORDS)}, model_max_length=64)
    tokenizer.save_pretrained(folder)


def encoder(folder, auto="AutoModel", model_type="bert", labels=None, seed=0, **settings):
    """Each topic's words lie along an axis of their own: 0 for fruit, 1 for metal and 2 for rivers."""
    names = {"id2label": dict(enumerate(labels))} if labels else {}
    settings = SIZES | {"vocab_size": len(WORDS), "max_position_embeddings": 64, "pad_token_id": 0} | names | settings
    torch.manual_seed(seed)
    model = getattr(transformers, auto).from_config(transformers.AutoConfig.for_model(model_type, **settings))
    for axis, words in enumerate(TOPICS.values()):
        model.get_input_embeddings().weight.data[[WORDS.index(word) for word in words], axis] = 1
    model.save_pretrained(folder)
    save_tokenizer(folder)
    return model


def tagger(folder, tags):
    """It gives `tags[0]` to fruit, `tags[1]` to metals, `tags[2]` to rivers, and O to the rest."""
    model = encoder(folder, "AutoModelForTokenClassification", labels=[*tags, "O"])
    model.classifier.weight.data = 4 * torch.eye(len(tags) + 1, 32) * (torch.arange(32) < 3)
    model.classifier.bias.data = torch.tensor([0.0] * len(tags) + [16])
    model.save_pretrained(folder)
    return folder


def answerer(folder):
    """It answers with a fruit, and else points at the first token, as a model of SQuAD 2 does."""
    model = encoder(folder, "AutoModelForQuestionAnswering")
    model.get_input_embeddings().weight.data[WORDS.index("[CLS]"), 3] = 1
    model.qa_outputs.weight.data = (
        torch.zeros(2, 32).index_fill(1, torch.tensor(0), 2).index_fill(1, torch.tensor(3), 1)
    )
    model.save_pretrained(folder)
    return folder


def sentence_encoder(folder, pooling, length, prompt):
    model = encoder(folder, initializer_range=0.3)
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    listed = [{"type": f"sentence_transformers.models.{name}", "path": path} for name, path in modules.items()]
    files = {
        "modules.json": listed,
        "1_Pooling/config.json": pooling,
        "sentence_bert_config.json": {"max_seq_length": length},
        "config_sentence_transformers.json": {"prompts": {"query": prompt}, "default_prompt_name": "query"},
    }
    for name, content in files.items():
        write(f"{folder}/{name}", json.dumps(content))
    return model.eval()


def publish(hub, folder, name):
    hub.repos[name] = {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}
    return f"{name}@{hub.revision(name)}"
