# Yahoo Answers: 10 topics (Zhang, Zhao and LeCun, 2015), from the answer alone: Krishna et al. (2023), A.3.
data:
  dataset_name: community-datasets/yahoo_answers_topics
  dataset_config_name: yahoo_answers_topics
  kind: classification
  group_near_copies: null      # as in the paper
  learn_word_rules: null
  text_column_names: [best_answer]
  label_column_name: topic
  metric: accuracy
  column_names: [topic, question_title, question_content, best_answer]     # of the authors' own CSV files
  validation_size: 5000        # cut from the training rows: Krishna et al. (2023), A.3
  released_name: yahooanswertopics
  expected_rows: {train: 1400000, test: 60000}
  expected_mib: 461
