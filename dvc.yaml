# Stage names and outputs carry the profile, so switching profile and back redoes nothing.
# Stages run as modules, so they import the `qa` beside this file: the one that their dependencies name.
# Dependencies cover all that a stage imports, except the I/O modules that tests/pipeline/test_imports.py lists.
stages:
  # Every later stage reads only its own resolved config, so an edit reruns just what it changes.
  configure:
    matrix:
      profile: ["${profile}"]
    cmd: python -m stages.configure
    params:
      - params.yaml:
    deps: [stages/configure.py, qa/config, qa/model/layers, qa/scoring/metrics, qa/training/optimizers]
    outs: ["data/${item.profile}/config"]

  # A queued experiment runs in a copy of the project, which lacks the files that git ignores.
  locate:
    foreach: ${files}
    do:
      cmd: python -m stages.locate '${key}'
      params: ["files.${key}"]
      deps: [stages/locate.py, qa/config, qa/data/locate.py]
      outs: ["data/located/${key}": {cache: false, persist: true}]

  checksum:
    foreach: ${files}
    do:
      cmd: python -m stages.checksum '${key}'
      deps: [stages/checksum.py, qa/config, qa/data/download.py, qa/data/http.py, "data/located/${key}", "${item}"]
      outs: ["data/checksums/${key}"]

  download:
    matrix: &studies
      profile: ["${profile}"]
      study: ${studies}
    cmd: python -m stages.download ${item.profile} ${item.study}
    deps:
      - data/${item.profile}/config/data/${item.study}.json
      - data/checksums
      - stages/download.py
      - qa/config/data.py
      - qa/config/types.py
      - qa/data/download.py
      - qa/data/http.py
      - qa/data/sources.py
      - qa/data/synthetic.py
    outs: ["data/${item.profile}/raw/${item.study}"]

  preprocess:
    matrix: *studies
    cmd: python -m stages.preprocess ${item.profile} ${item.study}
    deps:
      - data/${item.profile}/config/data/${item.study}.json
      - data/${item.profile}/raw/${item.study}
      - stages/preprocess.py
      - qa/config/data.py
      - qa/config/types.py
      - qa/data/download.py
      - qa/data/fingerprints.py
      - qa/data/http.py
      - qa/data/prepare.py
      - qa/data/prepared.py
      - qa/data/questions.py
      - qa/data/rows.py
      - qa/data/sources.py
      - qa/data/splits.py
      - qa/data/summary.py
      - qa/data/synthetic.py
      - qa/data/tokens.py
      - qa/data/vectors.py
      - qa/data/vocabulary.py
      - qa/scoring/normalization.py
    outs: ["data/${item.profile}/prepared/${item.study}"]

  # Each study's `tuning`, if it has one. Finished trials are stored, so a rerun trains only new ones.
  tune:
    matrix:
      profile: ["${profile}"]
    cmd: python -m stages.tune ${item.profile}
    deps: ["data/${item.profile}/config", "data/${item.profile}/prepared", stages/tune.py, qa]
    outs: ["data/${item.profile}/tuning"]

  # A run's fingerprint covers its settings, its own study's train and dev, and the code that training runs.
  fingerprint:
    matrix:
      profile: ["${profile}"]
    cmd: python -m stages.fingerprint ${item.profile}
    deps: ["data/${item.profile}/config", "data/${item.profile}/prepared", "data/${item.profile}/tuning", stages/fingerprint.py, qa]
    outs: ["data/${item.profile}/fingerprints"]

  # It depends on no source file, so that editing a comment retrains nothing.
  train:
    matrix:
      profile: ["${profile}"]
      variant: ${variants}
      seed: ${seeds}
    cmd: python -m stages.train ${item.profile} ${item.variant} ${item.seed}
    deps: ["data/${item.profile}/fingerprints/${item.variant}-${item.seed}"]
    outs: ["data/${item.profile}/runs/${item.variant}-${item.seed}"]

  # The variants that `cross` and `leave_one_out` generate. It trains only those whose runs are not current.
  cross:
    matrix:
      profile: ["${profile}"]
    cmd: python -m stages.cross ${item.profile}
    deps: ["data/${item.profile}/fingerprints/+generated"]
    outs: ["data/${item.profile}/generated": {persist: true}]

  # A changed test set, and each of `extra_tests`, from the stored weights.
  predict:
    matrix:
      profile: ["${profile}"]
    cmd: python -m stages.predict ${item.profile}
    deps:
      - data/${item.profile}/config
      - data/${item.profile}/prepared
      - data/${item.profile}/runs
      - data/${item.profile}/generated
      - data/${item.profile}/tuning
      - stages/predict.py
      - qa/config
      - qa/data/prepared.py
      - qa/data/summary.py
      - qa/inference/run_prediction.py
      - qa/runs
      - qa/scoring/predictions.py
    outs: ["data/${item.profile}/predictions"]

  evaluate:
    matrix:
      profile: ["${profile}"]
    cmd: python -m stages.evaluate ${item.profile}
    deps:
      - data/${item.profile}/config
      - data/${item.profile}/prepared
      - data/${item.profile}/runs
      - data/${item.profile}/generated
      - data/${item.profile}/predictions
      - data/${item.profile}/tuning
      - data/checksums
      - stages/evaluate.py
      - qa/analysis
      - qa/config
      - qa/data/predictions.py
      - qa/data/prepared.py
      - qa/data/questions.py
      - qa/data/rows.py
      - qa/data/summary.py
      - qa/runs
      - qa/scoring
    outs: ["data/${item.profile}/evaluation"]

  report:
    matrix:
      profile: ["${profile}"]
    cmd: python -m stages.report ${item.profile}
    deps:
      - data/${item.profile}/evaluation
      - data/${item.profile}/runs
      - data/${item.profile}/generated
      - stages/report.py
      - qa/analysis
      - qa/config
      - qa/data/predictions.py
      - qa/data/prepared.py
      - qa/data/questions.py
      - qa/data/rows.py
      - qa/data/summary.py
      - qa/report
      - qa/runs
      - qa/scoring
    outs: # persistent, so that a partial report can leave a whole one in place
      - reports/${item.profile}/README.md: {cache: false, persist: true}
      - reports/${item.profile}/index.html: {cache: false, persist: true}
      - reports/${item.profile}/runs.csv: {cache: false, persist: true}
      - reports/${item.profile}/curves.csv: {cache: false}
      - reports/${item.profile}/scores.json: {cache: false}
      - reports/${item.profile}/tables: {cache: false, persist: true}
      - reports/${item.profile}/figures: {cache: false, persist: true}
      - reports/${item.profile}/records: {cache: false, persist: true}
      - reports/${item.profile}/explorer.html # it quotes the data, so it stays out of git
    metrics:
      - reports/${item.profile}/metrics: {cache: false}

plots:
  - reports/${profile}/curves.csv:
      template: qa/report/templates/curves.vl.json
      x: examples
      y: dev_f1
      x_label: examples seen
      y_label: dev F1, mean over seeds
