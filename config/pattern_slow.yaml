# Two pictures a second, with no dimming.
version: 1
steps:
  - {rgb: [1, 0, 0], ms: 120}
  - {rgb: [0, 1, 0], ms: 120}
  - {rgb: [0, 0, 1], ms: 120}
  - {rgb: [1, 1, 1], ms: 140}
