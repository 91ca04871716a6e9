# The encoders that `fit --published auto` chooses from, the best first. It finetunes the first one that suits the
# language and the task, and that the budget can afford on this device. If it can afford none, it finetunes the cheapest.
#
#   english       true if it is for English text only. The others are for any other language.
#   kinds         The kinds of task that it suits. By default it suits all.
#   pairs         true if it suits only rows with two texts.
#   most_labels   It is skipped if there are more labelled rows than this, as a later encoder then does better.
#   most_classes  The same, for the number of classes.
#   enough_rows   It is affordable if there is time to finetune it on this many rows (by default 24,000), or three epochs.
#   frozen_rows   If none is affordable, it still serves as the frozen encoder for single texts, provided that there is
#                 time to apply it to this many rows.
#   for_names     `fit --classes` may use it while there are too few labels for a usual fit.
#   weights       Its parameters outside the word embeddings, in millions. Its time is estimated from these.
#   finetuned_on  The data of a similar task, for which it has a trained head. It is tried beside the chosen encoder.
#   saw           Data sets that it was trained on. It is skipped if the data's path or Hub id contains one of these
#                 names, as its score would mean nothing.
#
# Each commit is fixed, so that a fit can be repeated.

- name: cross-encoder/nli-MiniLM2-L6-H768
  commit: b95119ce93d3e065de6214e38cd4a97b0f2f2c6d
  licence: apache-2.0
  english: true
  kinds: [classification]
  pairs: true
  most_classes: 5
  finetuned_on: SNLI and MultiNLI
  saw: [snli, mnli, multinli]
  weights: 43

- name: distilbert/distilbert-base-cased-distilled-squad
  commit: 564e9b582944a57a3e586bbb98fd6f0a4118db7f
  licence: apache-2.0
  english: true
  kinds: [qa]
  finetuned_on: SQuAD 1.1
  saw: [squad]
  weights: 43

# A sentence encoder helps most when there are few labels.
- name: sentence-transformers/all-mpnet-base-v2
  commit: e8c3b32edf5434bc2275fc9bab85f82640a19130
  licence: apache-2.0
  english: true
  kinds: [classification, multilabel, regression]
  most_labels: 3000
  for_names: true
  weights: 85

- name: answerdotai/ModernBERT-base
  commit: 8949b909ec900327062f0ebf497f51aef5e6f0c8
  licence: apache-2.0
  english: true
  kinds: [classification, multilabel, regression, choice]
  weights: 110

# It is cased, and capitals help to find names.
- name: FacebookAI/roberta-base
  commit: e2da8e2f811d1448a5b465c236feacd80ffbac7b
  licence: mit
  english: true
  kinds: [ner, qa]
  weights: 85

# These two suit a few minutes on a CPU. The first is better at tone and meaning, and the second at many topics.
- name: intfloat/e5-small-v2
  commit: ffb93f3bd4047442299a41ebb6fa998a38507c52
  licence: mit
  english: true
  most_classes: 20
  enough_rows: 2000
  frozen_rows: 600
  weights: 21

- name: sentence-transformers/all-MiniLM-L6-v2
  commit: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41
  licence: apache-2.0
  english: true
  for_names: true
  weights: 11

- name: FacebookAI/xlm-roberta-base
  commit: e73636d4f797dec63c3081bb6ed5c7b0bb3f2089
  licence: mit
  weights: 85

- name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  commit: e8f8c211226b894fcb81acc59f3b34ba3efd5f42
  licence: apache-2.0
  for_names: true
  weights: 21
