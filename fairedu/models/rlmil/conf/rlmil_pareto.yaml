# F1 against the equalized-odds gap. Each trial gives a curve of eleven preferences.
defaults:
  - data: synthetic
  - _self_

objectives: {f1: max, eo_gap: min}
fronts_by: blind
folds: 3
budget: {trials: 40}
short_run: {epochs: 1}

space:
  architecture: steerable
  blind: [false, true]
  pooling: [max, mean, attention, repset]
  selector: [all, gated]
  instance_width: [32, 16]
  width: [64, 32]
  lr_task: {low: 2.0e-3, high: 3.0e-2, log: true}
  lr_selector: {low: 1.0e-4, high: 1.0e-2, log: true}
  lr_hyper: {low: 1.0e-2, high: 0.25, log: true}
  lr_adversary: {low: 1.0e-4, high: 1.0e-2, log: true}
  weight_decay: {low: 0.05, high: 1.5, log: true}
  epsilon: {low: 0.0, high: 1.0}
  alpha: {low: 0.05, high: 1.0, log: true}
  strength: {low: 0.1, high: 5.0, log: true}
  smoothing: {low: 0.0, high: 1.0}

conditions:
  lr_selector: {selector: [epsilon_greedy, gated]}
  lr_hyper: {architecture: [task_agnostic, task_aware, steerable]}
  lr_adversary: {architecture: [task_agnostic, task_aware]}
  epsilon: {selector: epsilon_greedy}
  alpha: {architecture: [task_agnostic, task_aware, steerable]}
  strength: {architecture: steerable}
  smoothing: {architecture: steerable}

# Chosen on folds of one half of OULAD's students, which holds none of this sweep's test set.
start:
  - &good {blind: true, lr_task: 0.008, lr_hyper: 0.05, weight_decay: 0.4, alpha: 0.3, strength: 0.5, smoothing: 0.9}
  - {<<: *good, blind: false}
  - {<<: *good, selector: gated, pooling: mean, strength: 1.5}
  - {<<: *good, selector: gated, pooling: mean, blind: false}
