# The work of `fit`, cheapest and surest first. The blend is made anew after every member, so the folder can predict
# from the first one on. A row is passed over if its kind of task, its needs or the clock rule it out.
#
#   type      The file in selfpretrain/members/ that trains it.
#   arm       It gets a line of the verdict under this name. Of two rows with one arm, the better on validation does.
#   kinds     Narrows the kinds of task that its type can learn.
#   needs     It builds on these rows, and runs if any of them did. `unless` is the opposite.
#   share     Of the budget, whatever is left. A kind of task may have `shares` of its own.
#   reserve   Without a share, a row gets all that the later rows do not need. The earlier ones set this share aside
#             for it, or what its type says that it takes.
#   optional  It runs only if there is a budget, and time enough to be worth it.
#   key       The key of the recipe's `fit` section that settles it. Once that is set, the clock has no say.
#   outside   It holds the weights of --published. Such rows get 40% to 65% of the budget, if they can use it: the more
#             weight the blend has given them so far, the more. The other rows' shares are of the rest.
#
# A run of a script watches its own speed, and moves its last step to end on time. A stage whose max_steps or
# num_train_epochs the user has set is left alone.

# These two and the CRF are trained whatever it takes, and stop tuning at their share.
- {name: tfidf, type: linear, arm: tfidf, share: 0.14}
- {name: nbsvm, type: nbsvm, arm: tfidf, share: 0.06}

# With --published, the encoder is timed early. It reads 512, 256 or 128 tokens, as the budget allows.
- {name: encoder, type: encoder, outside: true, share: 0.01, optional: true, key: published_encoder}

- {name: crf, type: crf, arm: crf, share: 0.2}
- {name: frozen, type: frozen, outside: true, needs: [encoder], share: 0.06}
- {name: frozen_reader, type: reader, outside: true, needs: [encoder], share: 0.12, optional: true, key: frozen_steps}

# The first reader sets the steps of the later ones.
- {name: plain_reader, type: reader, arm: plain_reader, kinds: [qa], share: 0.2, key: reader_steps}

- {name: tapt, type: published, arm: tapt, share: 0.35, optional: true, key: tapt_run}

# Its first run takes up to the share, and sets the steps of the later runs. More rates are tried if they are cheap.
# With --published and under five minutes on a CPU, own_networks is false. They would learn too little to be of use.
# The encoder then has all that the cheap members leave.
- {name: random, type: network, arm: random, share: 0.09, key: own_networks}

# It makes at most 50 passes over the text, so a small file finishes early.
- {name: pretrain, type: pretraining, key: own_networks}
- {name: self, type: network, arm: self, needs: [pretrain]}
- {name: reader, type: reader, arm: reader, needs: [pretrain], reserve: 0.2, key: reader_steps}

# With too many labels for a student, its time goes to the epochs that the arms went without.
- {name: longer, type: longer, needs: [self, random], unless: [reader], reserve: 0.22, optional: true, key: longer_ends}

# Whatever is left over goes to further seeds of the better arm.
- {name: seed, type: seeds, needs: [self, random], unless: [reader], optional: true, key: extra_seeds}
- {name: more_readers, type: seeds, needs: [reader, plain_reader], optional: true, key: extra_seeds}

- {name: student, type: student, needs: [self, random], reserve: 0.22, optional: true, key: student_rows}

# Each of these is dearer than all the networks above. The first takes what it needs, and the others share the rest.
- {name: offshelf, type: published, arm: offshelf, outside: true, needs: [encoder], key: published_finetunes}
- {name: adapted, type: adapted, arm: tapt, outside: true, needs: [offshelf], reserve: 0.3, optional: true,
   key: tapt_steps}
- {name: published_student, type: student, outside: true, needs: [offshelf, adapted], reserve: 0.25, optional: true,
   key: published_student_rows}
- {name: published_seed, type: seeds, outside: true, needs: [offshelf, adapted], optional: true, key: published_seeds}

# A rival only: its time is outside the budget, and it never joins the blend.
- {name: against, type: published, arm: against, share: .inf, joins: false, optional: true, key: against}

# What is chosen beside the members, by selfpretrain/fitting/sizing.py. A recipe file keeps its own model, batches and lengths.
#
#   Objective    MLM if gist_weight is set, as it is for the small models. Otherwise ELECTRA, where the model allows.
#   Model        tiny, or a larger one if 50 passes over the text give it 15 tokens a weight. Half the budget must also
#                give mini 5 tokens a weight, or small 15. On a CPU that takes hours.
#   Length       128, 256 or 512 tokens: the least that holds about 95% of the rows. Questions are pretrained at 128.
#   Long texts   Past 256 tokens, tiny learns from 128 of each text's ends, and predicts from windows over all of it.
#                The larger models do so at 512.
#   Pretraining  About 2,500 tokens a batch for tiny. The gist loss is off if there is time for under three passes.
#   Finetuning   Batches of 32, or 64 past 5,000 whole texts. Eight epochs, but up to 30 to reach 250 steps, or 600 for
#                more than 10 classes, and fewer to stay within 5,000. Longer runs get lower rates. Random weights get
#                half the rate and no layer decay.
#   Few labels   Classes of single texts with up to 100,000 labelled tokens get dropout 0.1 and embedding_noise 0.7.
#   Many classes More than 10 get label smoothing of 0.1, without class_weights.
#   Entities     spelling, a position_shift of 30 and an embedding_noise of 0.3.
#   Published    The settings that a script picks for it (docs/tasks.md), at one and a half times the rate. --against also
#                tries half the rate. --published takes batches of 16 for 4 to 10 epochs, with its word vectors frozen,
#                and tags and answers at 1.5 times that rate. With time for under three epochs, it has no dropout, 1.4 times
#                the rate, and batches of 8 for longer rows. Classes of pairs always get 0.6 times the rate.
