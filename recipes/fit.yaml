# The models that `fit` may train. selfpretrain/automl/planning/planner.py divides the budget among them, and
# `fit FILE --plan` shows the result. docs/fit.md says what each model is.
#
# A portfolio lists the candidates for one kind of task, in the order in which they run, with their shares of the time.
# Only the ratios matter. A candidate with a share of 0 gets the time that the others cannot use.
portfolios:
  classification: &texts
    {tfidf: 14, table: 40, columns: 6, nbsvm: 6, related: 60, names: 30, frozen: 6, tapt: 35, random: 9, pretrain: 45,
     self: 9, student: 22, offshelf: 130, adapted: 60, published_student: 50, published_seed: 0, seed: 0}
  multilabel: *texts
  regression:
    {tfidf: 14, table: 40, columns: 6, frozen: 6, tapt: 35, random: 9, pretrain: 45, self: 9, student: 22, offshelf: 130,
     adapted: 60, published_student: 50, published_seed: 0, seed: 0}
  choice:
    {tfidf: 14, nbsvm: 6, frozen: 6, tapt: 35, random: 12, pretrain: 60, self: 12, offshelf: 130, adapted: 60,
     published_seed: 0, seed: 0}
  ner:
    {crf: 25, frozen_reader: 0, tapt: 35, random: 12, pretrain: 36, self: 12, reader: 20, offshelf: 110, adapted: 60,
     published_seed: 0, more_readers: 0}
  qa:
    {related: 100, plain_reader: 25, frozen_reader: 0, tapt: 35, random: 3, pretrain: 15, self: 3, reader: 35,
     more_readers: 10, offshelf: 100, adapted: 30, published_seed: 0}

# `Candidate` in selfpretrain/automl/planning/portfolio.py explains these keys.
candidates:
  # Models of words and n-grams. They take seconds, so the fit's folder can predict early.
  tfidf: {learner: linear, arm: tfidf, required: true, wanted_epochs: 1, most_wanted_share: 0.3, most_epochs: 5}
  nbsvm: {learner: nbsvm, arm: tfidf, cost: 0.4, wanted_epochs: 1, most_wanted_share: 0.12, most_epochs: 5}
  crf: {learner: crf, arm: crf, required: true, cost: 3, wanted_epochs: 1, most_wanted_share: 0.3, most_epochs: 8}
  plain_reader: {learner: reader, arm: plain_reader, required: true, option: reader_steps, most_epochs: 4}

  # These run only with --features. Both read the side columns, and `table` reads the text too.
  table: {learner: table, required: true, cost: 2, wanted_epochs: 2, most_wanted_share: 0.4, most_epochs: 10}
  columns: {learner: columns, required: true, cost: 0.3, wanted_epochs: 2, most_wanted_share: 0.1, most_epochs: 10}

  # Our own small encoder, with and without pretraining. `self` gets the steps and the learning rates that `random` had.
  random: {learner: network, network: own, arm: random, required: true, wanted_epochs: 4, most_wanted_share: 0.07}
  pretrain: {learner: pretraining, network: own, required: true, wanted_epochs: .inf, most_wanted_share: 0.15}
  self: {learner: network, network: own, arm: self, required: true, starts_from: [pretrain], like: [random]}
  reader:
    {learner: reader, network: own, arm: reader, required: true, option: reader_steps, starts_from: [pretrain],
     like: [plain_reader], like_cost: 1.5}
  student:
    {learner: student, network: own, extra: true, option: student_rows, starts_from: [self, random],
     teachers: [tfidf, nbsvm, self, random], least_epochs: 2}
  seed: {network: own, extra: true, option: extra_seeds, seeds_of: [self, random]}
  more_readers: {extra: true, option: extra_seeds, seeds_of: [reader, plain_reader], folder: reader}

  # These need a published encoder, from --published.
  related: {learner: related, network: related, arm: related, trains: false, wanted_rows: 200, most_rows: 300}
  frozen:
    {learner: frozen, network: frozen, trains: false, least_rows: 100, wanted_rows: 500, wanted_rows_a_class: 120,
     most_epochs: 1, most_rows: 50_000}
  names:
    {learner: names, network: frozen, trains: false, option: classes, only_if_asked: true, wanted_rows: 5000,
     most_wanted_share: 0.3}
  frozen_reader: {learner: reader, network: finetuned, trains: false, extra: true, option: frozen_steps, least_epochs: 1.5}
  offshelf:
    {learner: published, network: finetuned, arm: offshelf, option: published_finetunes, least_labels: 1000,
     most_epochs: 10, enough_rows: 20_000}
  adapted:
    {learner: adapted, network: finetuned, arm: tapt, extra: true, option: tapt_steps, like: [offshelf],
     least_rows: 9000, wants_unlabelled: true}
  published_student:
    {learner: student, network: finetuned, extra: true, option: published_student_rows, starts_from: [offshelf, adapted],
     teachers: [tfidf, nbsvm, self, names, frozen, offshelf, adapted], least_epochs: 2, wants_unlabelled: true}
  published_seed: {network: finetuned, extra: true, option: published_seeds, seeds_of: [offshelf, adapted]}

  # This runs if --pretrained names a published encoder that was further pretrained.
  tapt: {learner: earlier, arm: tapt, extra: true, option: tapt_run, only_if_asked: true}
