seed: 7
split:
  fractions: [0.6, 0.2, 0.2]
  iid_test_fraction: 0.25
  population_size: 2
data:
  contexts: [K562, RPE1]
  files:
    K562: {filename: k562.h5ad}
    RPE1: {filename: rpe1.h5ad}
  min_condition_cells: 4
  hvg_count: 16
  library_size: 10_000
stage1:
  admission_policy: controls_and_k562_dynamics_train_only
  max_tokens: 12
