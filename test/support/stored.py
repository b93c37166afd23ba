"""Files as earlier releases wrote them."""

REGISTRATION_V1 = """
format: evcolor registration
version: 1
frame_delay_ns: 10000000
homography: [[2, 0, 20.5], [0, 2, 10.5], [0, 0, 1]]
residual_px: 0.2
correlation: 0.9
events:
  size: [128, 96]
  lens: &ideal {distortion_model: '', d: [], k: [0, 0, 0, 0, 0, 0, 0, 0, 0], r: [], p: [], roi: [0, 0, 0, 0]}
frames:
  size: [300, 220]
  lens: *ideal
"""
