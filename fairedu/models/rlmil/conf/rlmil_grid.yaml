# The paper's table: five seeds of four poolings and three architectures, with steerable beside them.
defaults:
  - data: synthetic
  - _self_

data:
  cutoff_day: null

objectives: {f1: max, eo_gap: min}
search: grid
keep: all
seeds: 5
folds: 1

space:
  architecture: [baseline, task_agnostic, task_aware, steerable]
  pooling: [mean, max, attention, repset]

model:
  test_share: 0.1
  validation_share: 0.1
  tuned:
    baseline: &paper
      selector: epsilon_greedy
      bag_size: 20
      epochs: 4
      instance_width: 16
      width: 32
      weight_decay: 0.0
      # Found on OULAD's validation students by benchmarks/models/rlmil_tuning.py.
      lr_task: 0.0295
      lr_selector: 0.000925
      epsilon: 0.0
      score_penalty: 0.315
      # That search would switch the hypernetwork off, so it has the authors' α and the selector's learning rate.
      alpha: 0.05
      lr_hyper: 0.000925
      lr_adversary: 0.000925
    task_agnostic: *paper
    task_aware: *paper
    steerable: {selector: gated}
