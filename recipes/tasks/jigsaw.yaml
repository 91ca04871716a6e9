# Jigsaw's toxic Wikipedia comments: six labels (Kaggle, 2018). It has to be downloaded by hand.
data:
  train_file: jigsaw/train.csv
  test_file: jigsaw/test.csv
  test_label_file: test_labels.csv
  download: >-
    Download train.csv, test.csv and test_labels.csv from
    kaggle.com/c/jigsaw-toxic-comment-classification-challenge and unzip them into ./jigsaw,
    or keep them together elsewhere and pass --train_file and --test_file.
  kind: multilabel
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  text_column_names: [comment_text]
  label_column_name: [toxic, severe_toxic, obscene, threat, insult, identity_hate]
  metric: micro_auc
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  released_name: jigsaw
  expected_rows: {train: 159571, test: 63978}
  expected_mib: 59
finetune:
  metric_for_best_model: loss  # A.3
