# The paper's text names only these two sets, and gives no grid and no figures. The generator keeps its width.
title: "Figure 3: smaller ELECTRA models"
model: electra-small
sets: [qqp, mnli]
seeds: 3
grids:
  - task: sets
    num_hidden_layers: [12, 6, 3, 1]
    arm: [random, self, bookwiki]
  - task: sets
    width:
      256: {hidden_size: 256, num_attention_heads: 4, intermediate_size: 1024}
      128: {hidden_size: 128, num_attention_heads: 2, intermediate_size: 512}
      64: {hidden_size: 64, num_attention_heads: 1, intermediate_size: 256}
    arm: [random, self, bookwiki]
tables:
  layers:
    title: Test scores by depth
    rows: [task, num_hidden_layers]
    columns: arm
    figure: lines
    figure_name: figure3-layers
  width:
    title: Test scores by the discriminator's width
    rows: [task, width]
    columns: arm
    figure: lines
    figure_name: figure3-width
