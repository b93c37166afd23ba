# Ten pictures a second, with no dimming.
version: 1
steps:
  - {rgb: [1, 0, 0], ms: 24}
  - {rgb: [0, 1, 0], ms: 24}
  - {rgb: [0, 0, 1], ms: 24}
  - {rgb: [1, 1, 1], ms: 28}
