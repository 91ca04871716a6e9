"""Load stock transformers encoders, and train and apply them faster. Whatever is saved is still a stock model.

Loading
    loading.py             configs, tokenizers and weights, from a folder or the Hub
    checkpoint_origin.py   which run or published model a checkpoint descends from
    licences.py            the licences of published models
    sentence_encoders.py   the pooling and prompts of sentence-transformers models
    suited_settings.py     default hyperparameters for a checkpoint that has no recipe
    applying.py            a checkpoint as the function that `selfpretrain_runtime` predicts with

Fast paths, which compute what the stock code does
    fast_encoder.py        BERT's layers, with fused projections and the last layer only where the head reads it
    dropout.py             cheap dropout masks on a CPU
    vocabulary_loss.py     the masked LM loss at masked positions only, and ELECTRA's sampler
    onednn.py              oneDNN's matrix products, for inference on a CPU
    devices.py             the choice of a device, its defaults, and its measured speed

Heads and losses
    masks.py               the steps of the masking collators
    output_layer.py        a head's last layer: reuse, prior bias and temperature scaling
    output_scale.py        standardised regression targets
    discriminator.py       ELECTRA's discriminator head on any encoder
    linear_head.py         ELECTRA's one-layer classification head
    tag_loss.py            a CRF-style loss over valid BIO sequences

Other models
    small_corpus/          what the tiny, mini and small encoders add to the paper's method
    reader_network.py      the BiLSTM that `fit` trains for tags and answers
"""
