"""Turn pretraining text into sequences of tokens. Start at `sequences.py`, which builds and caches the corpus.

packing.py                      Lays tokenised lines out as sequences, by ELECTRA's or RoBERTa's rules.
sentence_order.py, chain.py     Shuffle the sentences, or order them by similarity, as in the paper's ablations.
outside.py, substitution.py     Pretrain on outside text, such as Wikipedia, in place of the task's own.
word_cache.py                   Speeds up tokenising.
cooccurrence.py                 Computes word vectors from the corpus, to initialise embeddings.
wordnet.py                      Provides the demo's data.
"""
