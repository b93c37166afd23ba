# After Cohen et al.: nine flashes, three colours at three intensities, at 3 Hz.
# The levels, their order and the darkness between flashes are our own choices.
version: 1
steps:
  - {rgb: [1, 0, 0], ms: 166}
  - {rgb: [0, 0, 0], ms: 167}
  - {rgb: [0, 1, 0], ms: 166}
  - {rgb: [0, 0, 0], ms: 167}
  - {rgb: [0, 0, 1], ms: 166}
  - {rgb: [0, 0, 0], ms: 167}
  - {rgb: [0.6, 0, 0], ms: 166}
  - {rgb: [0, 0, 0], ms: 167}
  - {rgb: [0, 0.6, 0], ms: 166}
  - {rgb: [0, 0, 0], ms: 167}
  - {rgb: [0, 0, 0.6], ms: 166}
  - {rgb: [0, 0, 0], ms: 167}
  - {rgb: [0.3, 0, 0], ms: 166}
  - {rgb: [0, 0, 0], ms: 167}
  - {rgb: [0, 0.3, 0], ms: 166}
  - {rgb: [0, 0, 0], ms: 167}
  - {rgb: [0, 0, 0.3], ms: 166}
  - {rgb: [0, 0, 0], ms: 167}
