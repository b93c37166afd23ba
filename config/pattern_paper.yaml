# The nine flashes of Cohen et al.: three colours at three intensities, at 3 Hz.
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
