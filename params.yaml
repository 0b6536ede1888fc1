# The whole experiment. docs/parameters.md describes every key.

profile: demo # demo, cpu, cpu-partial, paper or paper-spacy
seeds: [0, 1, 2]
dropout: 0.1 # the word-dropout rate, for variants that say `word_dropout: dropout`
only: [] # the studies or variants to train; empty means all

# A variant is its parent's settings with a few changed. Without a parent it changes its study's settings,
# and is compared with that study's baseline.
variants:
  baseline: {study: squad2, title: BiDAF baseline}
  char_single: {study: squad2, char_cnn: single, title: "Char-CNN, one width"}
  char_multi: {study: squad2, char_cnn: multi, title: "Char-CNN, three widths"}
  char_deep: {study: squad2, char_cnn: deep, title: "Char-CNN, two layers"}
  word_dropout: {study: squad2, word_dropout: dropout, title: Word dropout}
  word_dropout_heavy: {study: squad2, word_dropout: 0.3, title: Heavy word dropout}
  self_attention: {study: squad2, self_attention: true, title: Self-attention}
  pointnet: {study: squad2, pointnet: true, title: PointNet}
  pointnet_primed: {study: squad2, pointnet_priming: true, title: PointNet priming}
  self_attention_word_dropout: {parent: self_attention, word_dropout: dropout, title: Self-attention + word dropout}

  basic: {study: squad1, title: Basic attention}
  basic_char: {study: squad1, char_cnn: single_2018, title: Basic + char-CNN}
  basic_lstm: {study: squad1, rnn: lstm, title: "Basic, LSTM"}
  bidaf: {study: squad1, attention: bidaf, title: Attention flow}
  bidaf_char: {parent: bidaf, char_cnn: single_2018, title: Attention flow + char-CNN}
  bidaf_modeling: {parent: bidaf, modeling_layers: 2, title: Modeling layers}
  bidaf_modeling_char: {parent: bidaf_modeling, char_cnn: single_2018, title: Modeling + char-CNN}
  answer_pointer: {parent: bidaf_modeling_char, answer_pointer: true, title: Answer pointer}

  # Our strongest models. Each has its own recipe, one seed and no verdict.
  best_squad1: {
    study: squad1, standalone: true, title: Best SQuAD 1.1 model,
    hidden_size: 128, rnn: lstm, highway_layers: 2, char_cnn: single_2018, tuned_words: 100, word_features: true,
    aligned_question: true, attention: qanet, dot_product_start: true, residual_attention: true, modeling_layers: 1,
    starter_initialization: false, layer_dropout: 0.2, sequence_dropout: true, word_dropout: 0.05,
    optimizer: muon, learning_rate: 0.005, weight_decay: 0.05, beta2: 0.98, schedule: linear, warmup: 0.02, ema: 0.999,
    epochs: 12, batch_size: 64, long_examples: window, evaluations_per_epoch: 1, select_by: best_f1, decoding: joint}
  one_epoch_squad1: {
    parent: best_squad1, title: One-epoch model,
    hidden_size: 100, char_cnn: none, layer_dropout: 0.05, sequence_dropout: false, word_dropout: 0,
    learning_rate: 0.009, warmup: 0.05, ema: 0.995, epochs: 1, evaluations_per_epoch: 4}
  best_squad2: {
    study: squad2, standalone: true, title: Best SQuAD 2.0 model,
    hidden_size: 100, char_cnn: single_2018, tuned_words: 100, word_features: true, aligned_question: true,
    dot_product_start: true, residual_attention: true, modeling_layers: 1, no_answer_head: true,
    starter_initialization: false, layer_dropout: 0.2, sequence_dropout: true, word_dropout: 0.05,
    optimizer: muon, learning_rate: 0.005, weight_decay: 0.05, beta2: 0.98, schedule: linear, warmup: 0.02,
    epochs: 7, unanswerable_repeats: 2, long_examples: window, evaluations_per_epoch: 1, select_by: best_f1}

# Every combination of the axes is trained on top of each variant in `base`. Any setting can be an axis.
cross:
  base: []
  char_cnn: []
  word_dropout: []
  pointnet: []
  self_attention: []

leave_one_out: [] # variants to train again without each of their components in turn

char_cnns:
  single: {size: 64, widths: [5], filters: [100]}
  multi: {size: 64, widths: [3, 5, 7], filters: [100, 150, 200]}
  deep: {size: 64, widths: [5, 5], filters: [128, 170], stacked: true}
  single_2018: {size: 20, widths: [5], filters: [100]}

# Each study as its report describes it.
studies:
  squad2:
    title: SQuAD 2.0, the 2019 report
    citation: A Stanford CS224N project report (2019) on PointNet, word dropout, self-attention and character CNNs in BiDAF.
    baseline: baseline
    data:
      train: squad2_train
      test: squad2_dev
      dev:
        taken_from: test
        articles:
          [Normans, Computational_complexity_theory, Huguenot, Steam_engine, 1973_oil_crisis,
           European_Union_law, Packet_switching, Harvard_University, Yuan_dynasty, Immune_system,
           Scottish_Parliament, Islamism, Imperialism, Warsaw, French_and_Indian_War, Force]
      vectors: glove_840b
      lowercase: false
      word_characters: 16
    settings:
      hidden_size: 100
      rnn: lstm
      highway_layers: 2
      attention: qanet
      modeling_layers: 2
      starter_initialization: true
      null_token: true
      layer_dropout: 0.2
      optimizer: adadelta
      learning_rate: 0.5
      schedule: exponential
      epoch_decay: 0.95
      epochs: 40
      batch_size: 64
      clip_norm: 5
      ema: 0.999
      max_passage_tokens: 400
      max_question_tokens: 50
      max_answer_tokens: 30
      long_examples: drop
      decoding: joint
      max_span_tokens: 15

  squad1:
    title: SQuAD 1.1, the 2018 report
    citation: >-
      Cindy Jiang and Connie Xiao (2018). Answering Questions with CharCNN and Bi-directional Attention Flow.
      Stanford CS224N project report.
    baseline: basic
    data:
      train: squad1_train
      test: squad1_dev
      dev: {taken_from: train, articles: 12}
      extra_tests: [squadshifts_new_wiki, squadshifts_reddit]
      vectors: glove_6b
      lowercase: true
      word_characters: 15
    settings:
      hidden_size: 200
      rnn: gru
      highway_layers: 0
      attention: dot
      modeling_layers: 0
      starter_initialization: true
      null_token: false
      layer_dropout: 0.15
      optimizer: adam
      learning_rate: 0.001
      schedule: constant
      epochs: 15
      batch_size: 100
      clip_norm: 5
      ema: 0
      max_passage_tokens: 300
      max_question_tokens: 25
      long_examples: drop
      decoding: independent
      max_span_tokens: 15

# A profile overrides the studies: all of them at its top, and one at a time under `studies`.
profiles:
  demo:
    data:
      synthetic: {seed: 0, train: 2400, dev: 100, test: 200} # passages
    settings:
      hidden_size: 24
      layer_dropout: 0
      dot_product_start: true
      starter_initialization: false
      optimizer: adam
      learning_rate: 0.012
      beta2: 0.98
      schedule: linear
      warmup: 0.1
      epochs: 1
      batch_size: 32
      long_examples: window
      evaluations_per_epoch: 4
      select_by: best_f1
      precision: float32
    studies:
      squad2: {settings: {highway_layers: 0, epochs: 1.6, evaluations_per_epoch: 2.5}} # with one, some seeds never learn characters
      squad1: {settings: {epochs: 1.25, evaluations_per_epoch: 3.2}}
    variants:
      best_squad1: {hidden_size: 24, layer_dropout: 0, learning_rate: 0.012, epochs: 1, batch_size: 32, evaluations_per_epoch: 4}
      one_epoch_squad1: {hidden_size: 24, layer_dropout: 0, epochs: 0.5, evaluations_per_epoch: 8}
      best_squad2: {hidden_size: 24, layer_dropout: 0, learning_rate: 0.012, epochs: 1.6, evaluations_per_epoch: 2.5}
    char_cnns:
      single: {size: 16, widths: [5], filters: [40]}
      multi: {size: 16, widths: [3, 5, 7], filters: [8, 12, 16]}
      deep: {size: 16, widths: [5, 1], filters: [40, 40], stacked: true}
      single_2018: {size: 16, widths: [5], filters: [16]}

  cpu:
    data:
      vectors: en_core_web_lg
    settings:
      hidden_size: 100
      layer_dropout: 0.1
      dot_product_start: true
      starter_initialization: false
      optimizer: muon
      learning_rate: 0.006
      weight_decay: 0.05
      beta2: 0.98
      schedule: linear
      warmup: 0.05
      epochs: 2
      batch_size: 64
      long_examples: window
      evaluations_per_epoch: 4
      select_by: best_f1

  cpu-partial:
    like: cpu
    studies:
      squad2:
        data: {train: squad2_train_partial}
        note: >-
          The training file has only a fifth of SQuAD 2.0's unanswerable questions (8,236 of 43,498), so these models
          abstain too seldom unless dev sets their threshold. With the official file the verdicts may differ.
          The statistical method of both studies was revised after their runs had been scored, so the verdicts are exploratory.
      squad1:
        data: {train: squad1_train_partial, extra_tests: []}
        note: The training file has 86,821 of SQuAD 1.1's 87,599 questions, so scores can stand beside published ones.

  paper: {}

  paper-spacy: # each report's own recipe, on vectors that need no 2 GB download
    data:
      vectors: en_core_web_lg

evaluation:
  threshold: tuned # on dev; or a number: abstain where log P(no answer) − log P(best span) exceeds it
  target_f1: null # the report counts the examples needed to reach it; by default 95% of the baseline's best

tensorboard: false # also write the live curves for TensorBoard

# Your own copies of sources, or new ones: `name: path`. They replace the entry of that name below.
files: {}

sources:
  squad2_train:
    location: https://rajpurkar.github.io/SQuAD-explorer/dataset/train-v2.0.json
    sha256: 68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002
  squad2_dev:
    location: https://rajpurkar.github.io/SQuAD-explorer/dataset/dev-v2.0.json
    sha256: 80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8
  squad1_train:
    location: https://rajpurkar.github.io/SQuAD-explorer/dataset/train-v1.1.json
    sha256: 3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955
  squad1_dev:
    location: https://rajpurkar.github.io/SQuAD-explorer/dataset/dev-v1.1.json
    sha256: 95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9
  squadshifts_new_wiki:
    location: https://raw.githubusercontent.com/modestyachts/squadshifts-website/b7cc4d50af791c36c49417fb94dd739d6a9e7bef/datasets/new_wiki_v1.0.json
    sha256: 1d50a0ca4cdab88d038b52ea8a2d0510af6038d7f41a0a256b9659237769d0ee
  squadshifts_reddit:
    location: https://raw.githubusercontent.com/modestyachts/squadshifts-website/b7cc4d50af791c36c49417fb94dd739d6a9e7bef/datasets/reddit_v1.0.json
    sha256: b4ac346dbf1816fdec80fdcf91d06a4b754fa51e47960fa8614a94f37ea42a4b
  squad2_train_partial: # 95,057 of the official 130,319 questions, and 8,236 of its 43,498 unanswerable ones
    location: data/partial/train-v2.0-partial.json.gz
    sha256: 54b04fd63f7d46a1f4177e903685a62115ca3676f887d204aa68306bf761f5a7
  squad1_train_partial: # 86,821 of the official 87,599
    location: data/partial/train-v1.1-partial.json.gz
    sha256: c5cb5e9c4295b3f6f73b5009cf3c15fff670b706a8f5a0e5403606e0eb7b7af6
  glove_840b:
    location: https://nlp.stanford.edu/data/glove.840B.300d.zip
    sha256: c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f
  glove_6b:
    location: https://nlp.stanford.edu/data/glove.6B.zip
    sha256: 617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb
    member: glove.6B.100d.txt
    mirrors:
      - location: https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip
        sha256: 6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837
  en_core_web_lg:
    package: en_core_web_lg # used where it is installed; otherwise its wheel is downloaded
    location: https://github.com/explosion/spacy-models/releases/download/en_core_web_lg-3.8.0/en_core_web_lg-3.8.0-py3-none-any.whl
    sha256: 293e9547a655b25499198ab15a525b05b9407a75f10255e405e8c3854329ab63

# Hypotheses that the report tests, each about `variant` against `than` (by default its parent).
claims:
  - {variant: char_multi, expect: higher, size: 0.69, test_size: true, text: "Characters add 0.69 F1"}
  - {variant: char_multi, expect: higher, measure: em, size: 0.99, test_size: true, text: "Characters add 0.99 EM"}
  - {variant: char_multi, than: char_single, expect: higher, text: "Several kernel widths beat one (proposed)"}
  - {variant: char_deep, expect: lower, text: "Stacked convolutions fall below the baseline"}
  - {variant: char_multi, than: char_deep, expect: higher, text: "Several widths beat depth"}
  - {variant: word_dropout, expect: lower, size: -2.0, test_size: true, text: "Word dropout costs about 2 F1"}
  - {variant: word_dropout, expect: lower, measure: em, size: -2.0, test_size: true, text: "Word dropout costs about 2 EM"}
  - {variant: word_dropout_heavy, than: word_dropout, expect: lower, text: "Less word dropout is better"}
  - {variant: self_attention, expect: lower, size: -0.5, test_size: true, text: "Self-attention costs about 0.5 F1"}
  - {variant: self_attention, expect: higher, measure: early_loss, text: "Self-attention is slower to start"}
  - {variant: pointnet, expect: lower, size: -0.2, test_size: true, text: "PointNet costs about 0.2 F1"}
  - {variant: pointnet, expect: higher, measure: early_loss, text: "PointNet is slower to start"}
  - {variant: pointnet_primed, expect: higher, text: "Priming the RNNs with PointNet helps (proposed)"}
  - {variant: self_attention_word_dropout, expect: higher, text: "Word dropout helps self-attention (proposed)"}
  - {variant: basic_char, expect: not_higher, size: -0.072, text: "Characters do not help basic attention"}
  - {variant: basic_lstm, expect: lower, text: "An LSTM is slightly below a GRU"}
  - {variant: bidaf, expect: higher, size: 6.158, text: "Attention flow beats basic attention"}
  - {variant: bidaf_char, expect: higher, size: 2.455, text: "Characters help attention flow"}
  - {variant: bidaf_modeling, expect: higher, size: 23.843, text: "The modeling layers help"}
  - {variant: bidaf_modeling, expect: higher, exceeds: [bidaf, bidaf_char], text: "The modeling layers add the most"}
  - {variant: bidaf_modeling, expect: higher, exceeds: [bidaf, bidaf_char], measure: joint_f1,
     text: "The modeling layers add the most under joint decoding too (our check)"}
  - {variant: bidaf_modeling_char, expect: higher, size: 1.016, text: "Characters help the full model"}
  - {variant: answer_pointer, expect: higher, text: "Conditioning the end on the start helps (proposed)"}

# Others' test F1, which the report sets beside a variant's. All were trained on the official files, with GloVe.
published:
  - {variant: char_multi, system: the 2019 report, f1: 60.825, measure: untuned_f1, test_file: squad2_dev,
     differs: "all unanswerable training questions, 40 epochs, 120 more test questions"}
  - {variant: basic, system: the 2018 report, f1: 42.959, test_file: squad1_dev, differs: "H = 200, GloVe 6B, Adam"}
  - {variant: bidaf, system: the 2018 report, f1: 49.117, test_file: squad1_dev, differs: "H = 200, GloVe 6B, Adam"}
  - {variant: bidaf_modeling_char, system: the 2018 report, f1: 73.976, test_file: squad1_dev,
     differs: "H = 200, GloVe 6B, Adam"}
  - {variant: best_squad1, system: the 2018 report, f1: 73.976, test_file: squad1_dev,
     differs: "GloVe 6B, Adam, no match features or self-attention"}
  - {variant: best_squad1, system: BiDAF, f1: 77.3, test_file: squad1_dev,
     differs: "GloVe 6B, no match features or self-attention"}
  - {variant: best_squad1, system: DrQA, f1: 78.8, test_file: squad1_dev,
     differs: "GloVe 840B, part-of-speech and entity features, no self-attention"}
  - {variant: best_squad1, system: FastFusionNet, f1: 82.4, test_file: squad1_dev,
     differs: "GloVe 840B, SRUs, attention at several levels"}
  - {variant: best_squad1, system: QANet, f1: 82.7, test_file: squad1_dev,
     differs: "GloVe, convolutions and self-attention for RNNs; its score without back-translation"}
  - {variant: best_squad1, system: BiDAF + self-attention, f1: 79.843, test_set: squadshifts_new_wiki,
     test_file: squadshifts_new_wiki, differs: "GloVe, no match features"}
  - {variant: best_squad1, system: BiDAF + self-attention, f1: 65.801, test_set: squadshifts_reddit,
     test_file: squadshifts_reddit, differs: "GloVe, no match features"}
  - {variant: one_epoch_squad1, system: "DAWNBench's target", f1: 75, test_file: squad1_dev,
     differs: "FastFusionNet, the record, took four epochs"}
  - {variant: best_squad2, system: the 2019 report, f1: 60.825, measure: untuned_f1, test_file: squad2_dev,
     differs: "all unanswerable training questions, 40 epochs, 120 more test questions"}
