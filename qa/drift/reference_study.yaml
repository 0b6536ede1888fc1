# The study that `qa drift` runs to check the pipeline itself. Editing it moves every baseline.
profile: reference
seeds: [0, 1, 2]
dropout: 0.1
variants:
  plain: {study: abstaining}
  stronger: {study: abstaining, optimizer: muon, learning_rate: 0.02, schedule: constant, bucketing: false, select_by: em}
  weaker: {study: abstaining, word_dropout: dropout}
  same: {parent: stronger, rnn: gru}
  alone: {study: abstaining, standalone: true, optimizer: rmsprop, learning_rate: 0.003, ema: 0, select_by: auroc}
  first: {study: answering}
  second: {study: answering, title: Dot product, attention: dot}
cross: {base: [first], word_dropout: [0, 0.2], pointnet: [false, true]}
studies:
  abstaining:
    margin: 6
    data: {train: questions2, dev: {taken_from: train, articles: 3}, test: {taken_from: train, articles: 0.6}, vectors: vectors,
           extra_tests: [test1]}
    settings: &settings
      {hidden_size: 8, rnn: lstm, highway_layers: 1, attention: qanet, dot_product_start: true, modeling_layers: 1,
       null_token: true, layer_dropout: 0.1, optimizer: adam, learning_rate: 0.03, beta2: 0.98, weight_decay: 0.1,
       schedule: linear, warmup: 0.2, epochs: 3.5, batch_size: 16, clip_norm: 1, ema: 0.7, device: cpu,
       precision: float32, max_passage_tokens: 20, max_question_tokens: 6, long_examples: window,
       unanswerable_repeats: 2, evaluations_per_epoch: 1.5, select_by: best_f1, decoding: joint, max_span_tokens: 3}
  answering:
    data:
      {train: questions1, test: test1, dev: {taken_from: test, articles: [Article 1, Article 4, Article 7]}, lowercase: true,
       word_characters: 6, skip_invalid_rows: true}
    settings:
      {<<: *settings, null_token: false, attention: bidaf, modeling_layers: 0, tuned_words: 20, optimizer: adadelta,
       learning_rate: 2, weight_decay: 0, schedule: exponential, epoch_decay: 0.8, warmup: 0, long_examples: drop,
       max_passage_tokens: 28, max_question_tokens: 8, max_answer_tokens: 2, select_by: f1, decoding: independent,
       max_span_tokens: auto}
profiles: {reference: {}}
files: {questions2: questions2.json, questions1: questions1.json, test1: test1.json, vectors: vectors.txt}
claims:
  - {variant: stronger, expect: higher, size: 15, text: supported}
  - {variant: stronger, expect: lower, measure: em, size: -1, text: contradicted}
  - {variant: weaker, expect: lower, measure: span_f1, text: on answerable questions}
  - {variant: weaker, than: same, expect: higher, measure: auroc, text: against another variant}
  - {variant: same, expect: higher, measure: early_f1, size: 0.5, text: on the curve}
  - {variant: same, expect: higher, text: within the margin}
  - {variant: same, expect: equivalent, text: claimed equivalent}
  - {variant: weaker, expect: not_higher, text: one-sided}
  - {variant: stronger, expect: not_higher, measure: early_loss, margin: 0.1, text: on the loss}
  - {variant: stronger, expect: higher, exceeds: [weaker, same], text: the largest}
  - {variant: second, expect: higher, size: 40, test_size: true, text: in the other study}
published:
  - {variant: plain, system: low, f1: 20}
  - {variant: plain, system: high, f1: 95}
  - {variant: alone, system: near, f1: 80, measure: untuned_f1}
  - {variant: plain, system: elsewhere, f1: 20, test_set: test1}
  - {variant: second, system: far, f1: 30}
