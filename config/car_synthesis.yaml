# Copy this, change what you need, and pass it as params_file:=FILE. docs/topics.md has the parameters.
/**/synthesis:
  ros__parameters:
    rate: 20
    keyframe_every: 1
    restore: true
    tolerance: 0.03

/**/accumulator:
  ros__parameters:
    rates: [20]

/**/camera:
  ros__parameters:
    exposure_ms: 0
    background_filter_ms: 0
    triggers: false
