# What `fit --published auto` chooses from. It finetunes the first row that suits the text and the task, and that the
# budget can afford on this device. Failing that, it finetunes the cheapest, and goes by `frozen_rows` for its vectors.
#
#   english       It knows no other language.
#   kinds, pairs  Narrow the tasks that it suits.
#   most_labels   With more labelled rows than this, a later row does better. So it does past `most_classes`.
#   enough_rows   The budget must finetune it on so many, or for three epochs. Unless it is given, that is 24,000.
#   frozen_rows   If none can be finetuned, it is still the best for single texts, if it can be applied to so many.
#   weights       Outside the word embeddings, in millions. The time that it takes goes with these.
#   finetuned_on  It has a trained head for a like task, and is tried beside the others.
#   saw           It is left out if the data's path or Hub id holds one of these names, as its score would mean nothing.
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

# A sentence encoder has the most to give when the labels are few.
- name: sentence-transformers/all-mpnet-base-v2
  commit: e8c3b32edf5434bc2275fc9bab85f82640a19130
  licence: apache-2.0
  english: true
  kinds: [classification, multilabel, regression]
  most_labels: 3000
  weights: 85

- name: answerdotai/ModernBERT-base
  commit: 8949b909ec900327062f0ebf497f51aef5e6f0c8
  licence: apache-2.0
  english: true
  kinds: [classification, multilabel, regression, choice]
  weights: 110

# It keeps capitals, which mark names.
- name: FacebookAI/roberta-base
  commit: e2da8e2f811d1448a5b465c236feacd80ffbac7b
  licence: mit
  english: true
  kinds: [ner, qa]
  weights: 85

# These two are for minutes on a CPU. The first knows more of tone and meaning, and the second sets many topics apart.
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
  weights: 11

- name: FacebookAI/xlm-roberta-base
  commit: e73636d4f797dec63c3081bb6ed5c7b0bb3f2089
  licence: mit
  weights: 85

- name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  commit: e8f8c211226b894fcb81acc59f3b34ba3efd5f42
  licence: apache-2.0
  weights: 21
