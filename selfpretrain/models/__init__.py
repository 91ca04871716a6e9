"""Load stock transformers encoders, and train and apply them faster. Whatever is saved is still a stock model.

Loading
    files.py               a model's files, in its folder or on the Hub
    loading.py             configs, tokenizers and weights, with transformers
    plain_loading.py       configs and tokenizers, without it
    config_facts.py        a checkpoint's kind of task, classes and length
    checkpoint_origin.py   which run or published model a checkpoint descends from
    licences.py            the licences of published models
    sentence_encoders.py   the pooling and prompts of sentence-transformers models
    suited_settings.py     default hyperparameters for a checkpoint that has no recipe

Applying a network outside training
    applying.py            a checkpoint as the function that `selfpretrain_runtime` predicts with
    placement.py           its device and threads
    onnx_graph.py          BERT-like encoders as graphs for ONNX Runtime, written with onnx_nodes.py
    torch_forward.py       any other encoder, and any on a GPU

Fast paths, which compute what the stock code does
    fast_encoder.py        BERT's layers, with fused projections and the last layer only where the head reads it
    dropout.py             cheap dropout masks on a CPU
    vocabulary_loss.py     the masked LM loss at masked positions only, and ELECTRA's sampler
    onednn.py              oneDNN's matrix products, for fp32 on an AMD core
    devices.py             the choice of a device, its defaults, and its measured speed

Heads and losses
    masks.py               the steps of the masking collators
    output_layer.py        a head's last layer: reuse, prior bias and temperature scaling
    pooling_layer.py       mean pooling under a stock classifier
    output_scale.py        standardised regression targets
    discriminator.py       ELECTRA's discriminator head on any encoder
    linear_head.py         ELECTRA's one-layer classification head
    tag_loss.py            a CRF-style loss over valid BIO sequences

Other models
    small_corpus/          what the tiny, mini and small encoders add to the paper's method
    reader_network.py      the BiLSTM that `fit` trains for tags and answers
"""
