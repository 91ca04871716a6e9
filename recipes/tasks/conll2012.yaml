# CoNLL-2012, English, v4: 18 types of entity in OntoNotes (Weischedel et al., 2013). The text is licensed by the LDC.
data:
  dataset_name: ontonotes/conll2012_ontonotesv5
  dataset_revision: refs/convert/parquet     # the main branch holds a script, which datasets no longer runs
  dataset_folder: english_v4
  download: >-
    Or build the *.gold_conll files from LDC2013T19 and pass their folders or globs as --train_file,
    --validation_file and --test_file.
  skip_documents: pt/          # the New Testament, whose entities are not marked
  kind: ner
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  metric: f1
  released_name: conll2012
  expected_rows: {train: 59924, validation: 8528, test: 8262}
  expected_mib: 6.4
