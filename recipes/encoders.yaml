# What `fit --published auto` chooses from. It takes the first row that suits the text and the task, and that the
# budget can finetune on this device. Failing that, it goes by `frozen_rows`, and then takes the cheapest that suits.
#
#   english       It knows no other language.
#   kinds         Narrows the kinds of task.
#   most_labels   With more labelled rows than this, a later row does better. So it does past `most_classes`.
#   enough_rows   The budget must finetune it on so many, or for three epochs. Unless it is given, that is 24,000.
#   frozen_rows   If none can be finetuned, it is still the best for single texts, if it can be applied to so many.
#   cost          Its weights outside the word embeddings, in millions. The time that it takes goes with these.
#
# Each commit is fixed, so that a fit can be repeated. None of these was finetuned for a classification or tagging task.

# A sentence encoder has the most to give when the labels are few.
- name: sentence-transformers/all-mpnet-base-v2
  commit: e8c3b32edf5434bc2275fc9bab85f82640a19130
  licence: apache-2.0
  english: true
  kinds: [classification, multilabel, regression]
  most_labels: 3000
  cost: 85

- name: answerdotai/ModernBERT-base
  commit: 8949b909ec900327062f0ebf497f51aef5e6f0c8
  licence: apache-2.0
  english: true
  kinds: [classification, multilabel, regression, choice]
  cost: 110

# It keeps capitals, which mark names.
- name: FacebookAI/roberta-base
  commit: e2da8e2f811d1448a5b465c236feacd80ffbac7b
  licence: mit
  english: true
  kinds: [ner, qa]
  cost: 85

# These two are for minutes on a CPU. The first knows more of tone and meaning, and the second sets many topics apart.
- name: intfloat/e5-small-v2
  commit: ffb93f3bd4047442299a41ebb6fa998a38507c52
  licence: mit
  english: true
  most_classes: 20
  enough_rows: 2000
  frozen_rows: 600
  cost: 21

- name: sentence-transformers/all-MiniLM-L6-v2
  commit: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41
  licence: apache-2.0
  english: true
  cost: 11

- name: FacebookAI/xlm-roberta-base
  commit: e73636d4f797dec63c3081bb6ed5c7b0bb3f2089
  licence: mit
  cost: 85

- name: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  commit: e8f8c211226b894fcb81acc59f3b34ba3efd5f42
  licence: apache-2.0
  cost: 21
