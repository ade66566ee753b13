defaults:
  - data: synthetic
  - _self_

objectives: {f1: max, eo_gap: min}
budget: {trials: 24}
fronts_by: blind
short_run: {epochs: 3}

space:
  debias: [none, dqn, adversarial, group_thresholds]
  blind: [true, false]
  threshold: [tuned, dynamic]
  weight: {low: 0.1, high: 100, log: true}
  gamma: {low: 0.0, high: 0.99}
  noise: {low: 0.5, high: 2.0, log: true}
  weight_decay: {low: 0.3, high: 5.0, log: true}
  words: [0.0, 0.8]

conditions:
  weight: {debias: [dqn, adversarial, group_thresholds]}
  gamma: {debias: [dqn]}

start:
  - {debias: none, blind: true, <<: &usual {threshold: tuned, noise: 1.0, weight_decay: 1.0, words: 0.8, gamma: 0.0}}
  - {debias: dqn, blind: false, weight: 10, <<: *usual}
  - {debias: dqn, blind: true, weight: 10, <<: *usual}
  - {debias: group_thresholds, blind: false, weight: 10, <<: *usual}
  - {debias: group_thresholds, blind: true, weight: 10, <<: *usual}
  - {debias: adversarial, blind: true, weight: 10, <<: *usual}
  - {debias: none, blind: true, <<: *usual, threshold: dynamic}
