# A layer that reads equal_size's data from the Hub, and not from files:  selfpretrain study table2 equal_size from_hub
# The Hub's sets are whole, so some have more text to pretrain on than the copies behind docs/results.md.
outside_file: hf://datasets/Salesforce/wikitext/wikitext-2-v1/*.parquet
tasks:
  news:
    dataset_name: fancyzhx/ag_news
    test_file: null
  banking:
    dataset_name: legacy-datasets/banking77
    test_file: null
  sentiment:
    dataset_name: nyu-mll/glue
    dataset_config_name: sst2
    test_split: validation       # the test labels are not public
    test_file: null
  duplicates:
    dataset_name: nyu-mll/glue
    dataset_config_name: qqp
    test_split: validation
    test_file: null
  similarity:
    dataset_name: mteb/stsbenchmark-sts
    text_column_names: [sentence1, sentence2]
    label_column_name: score
    validation_file: null
    test_file: null
  citations:
    dataset_name: allenai/scicite
    dataset_revision: refs/convert/parquet    # the main branch holds a script, which datasets no longer runs
    text_column_names: [string]
    label_column_name: label
    validation_file: null
    test_file: null
  names:
    dataset_name: leondz/wnut_17
    dataset_revision: refs/convert/parquet
    validation_file: null
    test_file: null
  questions:
    dataset_name: rajpurkar/squad
    validation_size: 1500
    test_split: validation
    test_file: null
    max_train_samples: 10700     # an eighth of the questions
